// The choice of kernel rests on types, width and metric, and never on how many rows there are, so that a
// pair's bits do not depend on the other rows.
#include "backends/cpu/distance/metric_kernels.h"

#include "backends/cpu/distance/integer_kernels.h"
#include "backends/cpu/distance/metric_epilogue.h"
#include "backends/cpu/gemm/dot.h"
#include "backends/cpu/gemm/fold_kernel.h"

namespace tops::cpu::distance {
namespace {

// A Method (gemm/fold_kernel.h) that applies the formula as it stands. For the Euclidean distance that beats
// |x|^2 + |y|^2 - 2 x.y where adders and multipliers are separate units, and it never cancels. Metrics that
// differ only in how they finish share the kernels of `Summed`.
template <class M, class T, class Summed = M, class G = Summed> struct Direct {
  using Epilogue = MetricEpilogue<M, T, G>;
  using Lane = T;
  using PairFold = MetricFold<Summed, T>;
  using TileFold = PairFold;

  TOPS_INLINE static Sums<T> sums(typename PairFold::State state) { return to_sums(state); }
};

// The micro-kernel need only compute x.y. A row's x.x is summed in the same order, so its cosine with itself
// is still exactly 1.
template <class M, class T> struct Cosine : Direct<M, T, formula::CosineSimilarity> {
  using TileFold = gemm::DotFold<T>;
  using RowFold = TileFold;
  using One = typename TileFold::State;

  TOPS_INLINE static std::array<Vec<T>, 3> assemble(One both, One x, One y) { return {both[0], x[0], y[0]}; }
};

template <class T, class Method> gemm::PairKernel<T>* float_kernel(const Problem& problem, Scratch& scratch) {
  return gemm::make_fold_kernel<T, Method>(problem, kDtypeOf<T>, scratch);
}

// For any metric but dot and bit_hamming.
template <class T> gemm::PairKernel<T>* any_float_kernel(const Problem& problem, Scratch& scratch) {
  using namespace formula;
  // In the order of MetricId.
  constexpr std::array<KernelMaker<T>, 12> kMakers = {nullptr,
                                                      float_kernel<T, Direct<Manhattan, T>>,
                                                      float_kernel<T, Direct<Euclidean, T, SqEuclidean>>,
                                                      float_kernel<T, Direct<SqEuclidean, T>>,
                                                      float_kernel<T, Direct<Chebyshev, T>>,
                                                      float_kernel<T, Direct<Minkowski, T>>,
                                                      float_kernel<T, Cosine<CosineSimilarity, T>>,
                                                      float_kernel<T, Cosine<CosineDistance, T>>,
                                                      float_kernel<T, Direct<Jaccard, T>>,
                                                      float_kernel<T, Direct<Hamming, T>>,
                                                      nullptr,
                                                      float_kernel<T, Direct<Mismatches, T>>};
  return kMakers[static_cast<int>(problem.metric)](problem, scratch);
}

template <int Halves>
constexpr KernelMaker<float> kHalves =
    float_kernel<float,
                 Direct<formula::Minkowski, float, formula::MinkowskiHalves<Halves>, formula::Minkowski>>;

// Null unless the problem is minkowski with one of the usual p, which need no logarithm.
KernelMaker<float> find_simple_power_kernel(const Problem& problem) {
  // Indexed by 2 p. metric_call has already made p = 1 and p = 2 into other metrics.
  constexpr std::array<KernelMaker<float>, 9> kMakers = {nullptr,    kHalves<1>, nullptr, kHalves<3>, nullptr,
                                                         kHalves<5>, kHalves<6>, nullptr, kHalves<8>};
  const double halves = 2 * problem.parameter;
  if (problem.metric != MetricId::Minkowski || halves != std::floor(halves) || halves >= kMakers.size())
    return nullptr;
  return kMakers[static_cast<size_t>(halves)];
}

}  // namespace

template <class T> gemm::PairKernel<T>* make_metric_kernel(const Problem& problem, Scratch& scratch) {
  if (problem.metric == MetricId::Dot) return gemm::make_dot_kernel<T>(problem, scratch);
  if (const KernelMaker<T> make = find_integer_kernel<T>(problem)) return make(problem, scratch);
  if constexpr (std::is_same_v<T, float>) {
    if (const KernelMaker<T> make = find_simple_power_kernel(problem)) return make(problem, scratch);
  }
  return any_float_kernel<T>(problem, scratch);
}

template gemm::PairKernel<float>* make_metric_kernel(const Problem&, Scratch&);
template gemm::PairKernel<double>* make_metric_kernel(const Problem&, Scratch&);

}  // namespace tops::cpu::distance
