#include "backends/cpu/distance/integer_kernels.h"

#include "backends/cpu/gemm/dot_instructions.h"
#include "backends/cpu/gemm/fold_kernel.h"

namespace tops::cpu::pairs {
namespace {

// ---- Dot products of 8-bit rows. With no rounding, |x|^2 + |y|^2 - 2 x.y cannot cancel.

using Int = Vec<int32_t>;

// A product's `add` may add a bias that depends on x alone, and so is what it adds for a y of zeros.
struct ShortProduct {
  TOPS_INLINE static Int add(Int sum, Int x, Int y) { return add_short_products(sum, x, y); }
  TOPS_INLINE static Int bias(Int /*x*/) { return 0; }
};

#ifdef TOPS_AVX512
// The instruction wants one operand of each signedness, so y is moved by 128 to the other.
template <bool Signed> struct ByteProduct {
  TOPS_INLINE static Int add(Int sum, Int x, Int y) {
    const Int moved = y ^ 0x80808080U;
    return Signed ? add_byte_products(sum, moved, x) : add_byte_products(sum, x, moved);
  }
  TOPS_INLINE static Int bias(Int x) { return add(0, x, 0); }
};
#endif

template <class Product> TOPS_INLINE Int add_unbiased(Int sum, Int x, Int y) {
  return Product::add(sum - Product::bias(x), x, y);
}

template <class Product> struct BiasedDot : AddingFold<int32_t, 1> {
  TOPS_INLINE State step(State s, V x, V y) const { return {Product::add(s[0], x, y)}; }
};

template <class Product> struct NormAndBias : AddingFold<int32_t, 2> {
  TOPS_INLINE State step(State s, V x, V /*y*/) const {
    return {add_unbiased<Product>(s[0], x, x), s[1] + Product::bias(x)};
  }
};

// x.y, x.x and y.y, or the first alone.
template <class Product, int Count> struct Products : AddingFold<int32_t, Count> {
  TOPS_INLINE std::array<Int, Count> step(std::array<Int, Count> s, Int x, Int y) const {
    s[0] = add_unbiased<Product>(s[0], x, y);
    if constexpr (Count > 1) {
      s[1] = add_unbiased<Product>(s[1], x, x);
      s[2] = add_unbiased<Product>(s[2], y, y);
    }
    return s;
  }
};

template <class M> struct NeverRescaled : M {
  enum { kRescales = 0 };
};

template <class M, class Product> struct FromProducts {
  static constexpr int kCount = std::is_same_v<M, formula::Dot> ? 1 : 3;
  using Metric = NeverRescaled<M>;
  using Lane = float;
  using PairFold = Products<Product, kCount>;
  using TileFold = BiasedDot<Product>;
  using OwnFold = NormAndBias<Product>;

  TOPS_INLINE static std::array<Int, kCount> assemble(std::array<Int, 1> both, std::array<Int, 2> x,
                                                      std::array<Int, 2> y) {
    if constexpr (kCount == 1) {
      return {both[0] - x[1]};
    } else {
      return {both[0] - x[1], x[0], y[0]};
    }
  }

  TOPS_INLINE static Sums<float> sums(std::array<Int, kCount> state) {
    const auto real = [](Int sum) { return Vec<float>(xsimd::to_float(sum.raw)); };
    const formula::Sums<Int> s = to_sums(state);
    if constexpr (std::is_same_v<M, formula::SqEuclidean> || std::is_same_v<M, formula::Euclidean>)
      return {real((s.b - s.a) + (s.c - s.a)), 0, 0};
    return {real(s.a), real(s.b), real(s.c)};
  }
};

template <class M, class Product> struct WholeProducts : FromProducts<M, Product> {
  using Lane = int32_t;

  TOPS_INLINE static Sums<int32_t> sums(std::array<Int, 1> state) { return to_sums(state); }
};

template <class M, class T = float, template <class, class> class Method = FromProducts>
Scorer<T>* product_scorer(const Problem& problem, Scratch& scratch) {
#ifdef TOPS_AVX512
  if (cpu_features().avx512_vnni && problem.x.dtype() == problem.y.dtype()) {
    if (problem.x.dtype() == TOPS_INT8)
      return engine_scorer<T, Method<M, ByteProduct<true>>>(problem, TOPS_INT8, scratch);
    if (problem.x.dtype() == TOPS_UINT8)
      return engine_scorer<T, Method<M, ByteProduct<false>>>(problem, TOPS_UINT8, scratch);
  }
#endif
  return engine_scorer<T, Method<M, ShortProduct>>(problem, TOPS_INT16, scratch);
}

ScorerMaker<float> product_scorer_for(MetricId metric) {
  using namespace formula;
  if (metric == MetricId::Dot) return product_scorer<Dot>;
  if (metric == MetricId::Euclidean) return product_scorer<Euclidean>;
  if (metric == MetricId::SqEuclidean) return product_scorer<SqEuclidean>;
  return metric == MetricId::CosineSimilarity ? product_scorer<CosineSimilarity>
                                              : product_scorer<CosineDistance>;
}

// ---- Counts over 64-bit words.

template <class M, class Fold = MetricFold<M, uint64_t>> struct Counted {
  using Metric = M;
  using Lane = double;
  using PairFold = Fold;
  using TileFold = Fold;

  // A count is far below 2^52, so it can stand as the fraction of that float.
  TOPS_INLINE static Sums<double> sums(typename Fold::State state) {
    const Vec<double> whole = 0x1p52;
    return {as_float(state[0] | as_bits(whole)) - whole, 0, 0};
  }
};

#ifdef TOPS_AVX512
struct NativeBitCount : AddingFold<uint64_t, 1> {
  TOPS_INLINE State step(State s, V x, V y) const { return {s[0] + native_popcount(x ^ y)}; }
};
#endif

template <class T> Scorer<T>* bit_scorer(const Problem& problem, Scratch& scratch) {
#ifdef TOPS_AVX512
  if (cpu_features().avx512_vpopcntdq) {
    return engine_scorer<T, Counted<formula::BitHamming, NativeBitCount>>(problem, problem.x.dtype(),
                                                                          scratch);
  }
#endif
  return engine_scorer<T, Counted<formula::BitHamming>>(problem, problem.x.dtype(), scratch);
}

// ---- Counting the differences of 64-bit integers, which float64 does not tell apart.

Scorer<double>* wide_hamming_scorer(const Problem& problem, Scratch& scratch) {
  const tops_dtype common = exact_common(problem.x.dtype(), problem.y.dtype());
  return engine_scorer<double, Counted<formula::Hamming>>(problem, common, scratch);
}

// To be subtracted, or compared with another type, they take two words each, which the engine's lanes do not
// hold.
template <class Metric> class ExactScorer final : public Scorer<double> {
 public:
  explicit ExactScorer(const Problem& problem) : problem_(problem) {}

  BlockShape block_shape() const override { return {16, 64}; }

  void score_block(Range x, Range y, double* values, int64_t stride) override {
    for (int64_t row = 0; row < x.count; ++row) {
      for (int64_t n = 0; n < y.count; ++n) values[row * stride + n] = score(x.first + row, y.first + n);
    }
  }

  void score_pairs(const int64_t* i, const int64_t* j, int64_t count, double* values) override {
    for (int64_t n = 0; n < count; ++n) values[n] = score(i[n], j[n]);
  }

 private:
  double score(int64_t i, int64_t j) const {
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

template <class Metric> Scorer<double>* exact_scorer(const Problem& problem, Scratch& scratch) {
  return scratch.make<ExactScorer<Metric>>(problem);
}

}  // namespace

bool has_integer_products(const Problem& problem) {
  constexpr int64_t kMaxWidth = std::numeric_limits<int32_t>::max() / (255 * 255);
  const tops_dtype dtype = problem.x.dtype();
  return kHasFastProducts && is_compiled(TOPS_INT16) && problem.is_bilinear() &&
         problem.compute == TOPS_FLOAT32 && (dtype == TOPS_INT8 || dtype == TOPS_UINT8) &&
         problem.y.dtype() == dtype && problem.width() <= kMaxWidth;
}

bool has_whole_products(tops_dtype x, tops_dtype y, tops_dtype result) {
  const auto fits = [](tops_dtype dtype) { return exact_common(dtype, TOPS_INT16) == TOPS_INT16; };
  return is_compiled(TOPS_INT16) && fits(x) && fits(y) && result == TOPS_INT32;
}

Scorer<int32_t>* whole_product_scorer(const Problem& problem, Scratch& scratch) {
  return product_scorer<formula::Dot, int32_t, WholeProducts>(problem, scratch);
}

template <class T> ScorerMaker<T> integer_scorer(const Problem& problem) {
  if (problem.metric == MetricId::BitHamming) return bit_scorer<T>;
  if constexpr (std::is_same_v<T, float>) {
    if (has_integer_products(problem)) return product_scorer_for(problem.metric);
  } else if (std::max(traits(problem.x.dtype()).digits, traits(problem.y.dtype()).digits) >
             traits(TOPS_FLOAT64).digits) {
    if (problem.metric == MetricId::Mismatches) return exact_scorer<formula::Mismatches>;
    if (problem.metric != MetricId::Hamming) return nullptr;
    const bool one_type = exact_common(problem.x.dtype(), problem.y.dtype()) != TOPS_DTYPE_NONE;
    return one_type ? wide_hamming_scorer : exact_scorer<formula::Hamming>;
  }
  return nullptr;
}

template ScorerMaker<float> integer_scorer(const Problem&);
template ScorerMaker<double> integer_scorer(const Problem&);

}  // namespace tops::cpu::pairs
