#include "backends/cpu/distance/integer_kernels.h"

#include "backends/cpu/distance/metric_epilogue.h"
#include "backends/cpu/gemm/dot_folds.h"
#include "backends/cpu/gemm/fold_kernel.h"

namespace tops::cpu::distance {
namespace {

// ---- Metrics from the dot products of 8-bit rows. With no rounding, |x|^2 + |y|^2 - 2 x.y cannot cancel.

template <class M> struct NeverRescaled : M {
  enum { kRescales = 0 };
};

template <class M, class Product> struct FromProducts : gemm::IntegerFolds<Product, 3> {
  using Lane = float;
  using Epilogue = MetricEpilogue<NeverRescaled<M>, float>;

  TOPS_INLINE static Sums<float> sums(std::array<Vec<int32_t>, 3> state) {
    const auto real = [](Vec<int32_t> sum) { return Vec<float>(xsimd::to_float(sum.raw)); };
    const Sums<int32_t> s = to_sums(state);
    if constexpr (std::is_same_v<M, formula::SqEuclidean> || std::is_same_v<M, formula::Euclidean>)
      return {real((s.b - s.a) + (s.c - s.a)), 0, 0};
    return {real(s.a), real(s.b), real(s.c)};
  }
};

template <class M> gemm::PairKernel<float>* product_kernel(const Problem& problem, Scratch& scratch) {
  return gemm::with_integer_product(problem, [&]<class Product>(Product, tops_dtype dtype) {
    return gemm::make_fold_kernel<float, FromProducts<M, Product>>(problem, dtype, scratch);
  });
}

KernelMaker<float> product_kernel_for(MetricId metric) {
  using namespace formula;
  if (metric == MetricId::Euclidean) return product_kernel<Euclidean>;
  if (metric == MetricId::SqEuclidean) return product_kernel<SqEuclidean>;
  return metric == MetricId::CosineSimilarity ? product_kernel<CosineSimilarity>
                                              : product_kernel<CosineDistance>;
}

// ---- Counts over 64-bit words.

template <class M, class Fold = MetricFold<M, uint64_t>> struct Counted {
  using Lane = double;
  using Epilogue = MetricEpilogue<M, double>;
  using PairFold = Fold;
  using TileFold = Fold;

  // A count is far below 2^52, so it can stand as the fraction of that float.
  TOPS_INLINE static Sums<double> sums(typename Fold::State state) {
    const Vec<double> whole = 0x1p52;
    return {as_float(state[0] | as_bits(whole)) - whole, 0, 0};
  }
};

#ifdef TOPS_AVX512
struct NativeBitCount : gemm::AddingFold<uint64_t, 1> {
  TOPS_INLINE State step(State s, V x, V y) const { return {s[0] + gemm::native_popcount(x ^ y)}; }
};
#endif

template <class T> gemm::PairKernel<T>* bit_kernel(const Problem& problem, Scratch& scratch) {
#ifdef TOPS_AVX512
  if (cpu_features().avx512_vpopcntdq) {
    return gemm::make_fold_kernel<T, Counted<formula::BitHamming, NativeBitCount>>(problem, problem.x.dtype(),
                                                                                   scratch);
  }
#endif
  return gemm::make_fold_kernel<T, Counted<formula::BitHamming>>(problem, problem.x.dtype(), scratch);
}

// ---- Counting the differences of 64-bit integers, which float64 does not tell apart.

gemm::PairKernel<double>* wide_hamming_kernel(const Problem& problem, Scratch& scratch) {
  const tops_dtype common = exact_common(problem.x.dtype(), problem.y.dtype());
  return gemm::make_fold_kernel<double, Counted<formula::Hamming>>(problem, common, scratch);
}

// To be subtracted, or compared with another type, such integers take two words each, which the GEMM's lanes
// do not hold.
template <class Metric> class ExactKernel final : public gemm::PairKernel<double> {
 public:
  explicit ExactKernel(const Problem& problem) : problem_(problem) {}

  BlockShape block_shape() const override { return {16, 64}; }

  void compute_block(Range x, Range y, double* values, int64_t stride) override {
    for (int64_t row = 0; row < x.count; ++row) {
      for (int64_t n = 0; n < y.count; ++n)
        values[row * stride + n] = compute_pair(x.first + row, y.first + n);
    }
  }

  void compute_pairs(const int64_t* i, const int64_t* j, int64_t count, double* values) override {
    for (int64_t n = 0; n < count; ++n) values[n] = compute_pair(i[n], j[n]);
  }

 private:
  double compute_pair(int64_t i, int64_t j) const {
    using V = VectorOf<ExactNumber>;
    constexpr int64_t kChunk = 256;
    std::array<ExactNumber, kChunk> x;
    std::array<ExactNumber, kChunk> y;
    const Range row = {0, problem_.width()};
    const formula::Slice<V> slice = {problem_.parameter, problem_.width(), {1, 1}};
    formula::Sums<V> counts = {0, 0, 0};
    for (int64_t first = 0; first < row.count; first += kChunk) {
      const Range chunk = row.part(first, kChunk);
      problem_.x.read({i, 1}, chunk, kExactType, x.data(), kChunk);
      problem_.y.read({j, 1}, chunk, kExactType, y.data(), kChunk);
      for (int64_t n = 0; n < chunk.count; n += kLanes<double>) {
        const int64_t count = std::min(kLanes<double>, chunk.count - n);
        const auto part = [&](const auto& from) {
          return count == kLanes<double> ? load(&from[n]) : load_first<V>(&from[n], count);
        };
        counts = Metric::step(counts, part(x), part(y), slice);
      }
    }
    return Metric::finish(Sums<double>{xsimd::reduce_add(counts.a.rounded.raw), 0, 0},
                          slice_of<double>(problem_))
        .raw.first();
  }

  const Problem& problem_;
};

template <class Metric> gemm::PairKernel<double>* exact_kernel(const Problem& problem, Scratch& scratch) {
  return scratch.make<ExactKernel<Metric>>(problem);
}

}  // namespace

bool has_integer_products(const Problem& problem) {
  return gemm::has_byte_dot(problem) && problem.is_bilinear() && problem.compute == TOPS_FLOAT32;
}

template <class T> KernelMaker<T> find_integer_kernel(const Problem& problem) {
  if (problem.metric == MetricId::BitHamming) return bit_kernel<T>;
  if constexpr (std::is_same_v<T, float>) {
    if (has_integer_products(problem)) return product_kernel_for(problem.metric);
  } else if (std::max(traits(problem.x.dtype()).digits, traits(problem.y.dtype()).digits) >
             traits(TOPS_FLOAT64).digits) {
    if (problem.metric == MetricId::Mismatches) return exact_kernel<formula::Mismatches>;
    if (problem.metric != MetricId::Hamming) return nullptr;
    const bool one_type = exact_common(problem.x.dtype(), problem.y.dtype()) != TOPS_DTYPE_NONE;
    return one_type ? wide_hamming_kernel : exact_kernel<formula::Hamming>;
  }
  return nullptr;
}

template KernelMaker<float> find_integer_kernel(const Problem&);
template KernelMaker<double> find_integer_kernel(const Problem&);

}  // namespace tops::cpu::distance
