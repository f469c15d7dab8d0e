// Which scorer a problem gets. The choice rests on types, width and metric, never on how many rows there are.
#include "backends/cpu/distance/integer_kernels.h"
#include "backends/cpu/gemm/fold_kernel.h"

namespace tops::cpu::pairs {
namespace {

// The formula as it stands. For the Euclidean distance that beats |x|^2 + |y|^2 - 2 x.y where adders and
// multipliers are separate units, and it never cancels. Metrics that differ only in how they finish share the
// kernels of `Summed`.
template <class M, class T, class Summed = M, class G = Summed> struct Direct {
  using Metric = M;
  using General = G;
  using Lane = T;
  using PairFold = MetricFold<Summed, T>;
  using TileFold = PairFold;

  TOPS_INLINE static Sums<T> sums(typename PairFold::State state) { return to_sums(state); }
};

// Tiles need only x.y. A row's x.x is summed in the same order, so its cosine with itself is still exactly 1.
template <class M, class T> struct Cosine : Direct<M, T, formula::CosineSimilarity> {
  using TileFold = MetricFold<formula::Dot, T>;
  using OwnFold = TileFold;
  using One = typename TileFold::State;

  TOPS_INLINE static std::array<Vec<T>, 3> assemble(One both, One x, One y) { return {both[0], x[0], y[0]}; }
};

template <class T, class Method> Scorer<T>* float_scorer(const Problem& problem, Scratch& scratch) {
  return engine_scorer<T, Method>(problem, kDtypeOf<T>, scratch);
}

// For any metric but bit_hamming.
template <class T> Scorer<T>* any_float_scorer(const Problem& problem, Scratch& scratch) {
  using namespace formula;
  // In the order of MetricId.
  constexpr std::array<ScorerMaker<T>, 12> kMakers = {float_scorer<T, Direct<Dot, T>>,
                                                      float_scorer<T, Direct<Manhattan, T>>,
                                                      float_scorer<T, Direct<Euclidean, T, SqEuclidean>>,
                                                      float_scorer<T, Direct<SqEuclidean, T>>,
                                                      float_scorer<T, Direct<Chebyshev, T>>,
                                                      float_scorer<T, Direct<Minkowski, T>>,
                                                      float_scorer<T, Cosine<CosineSimilarity, T>>,
                                                      float_scorer<T, Cosine<CosineDistance, T>>,
                                                      float_scorer<T, Direct<Jaccard, T>>,
                                                      float_scorer<T, Direct<Hamming, T>>,
                                                      nullptr,
                                                      float_scorer<T, Direct<Mismatches, T>>};
  return kMakers[static_cast<int>(problem.metric)](problem, scratch);
}

template <int Halves>
constexpr ScorerMaker<float> kHalves =
    float_scorer<float,
                 Direct<formula::Minkowski, float, formula::MinkowskiHalves<Halves>, formula::Minkowski>>;

// Null unless the problem is minkowski with one of the usual p, which need no logarithm.
ScorerMaker<float> simple_power_scorer(const Problem& problem) {
  // By twice p. Those for 1 and 2 are other metrics by now.
  constexpr std::array<ScorerMaker<float>, 9> kMakers = {nullptr,    kHalves<1>, nullptr, kHalves<3>, nullptr,
                                                         kHalves<5>, kHalves<6>, nullptr, kHalves<8>};
  const double halves = 2 * problem.parameter;
  if (problem.metric != MetricId::Minkowski || halves != std::floor(halves) || halves >= kMakers.size())
    return nullptr;
  return kMakers[static_cast<size_t>(halves)];
}

}  // namespace

template <class T> Scorer<T>* make_scorer(const Problem& problem, Scratch& scratch) {
  if (const ScorerMaker<T> make = integer_scorer<T>(problem)) return make(problem, scratch);
  if constexpr (std::is_same_v<T, float>) {
    if (const ScorerMaker<T> make = simple_power_scorer(problem)) return make(problem, scratch);
  }
  return any_float_scorer<T>(problem, scratch);
}

template Scorer<float>* make_scorer(const Problem&, Scratch&);
template Scorer<double>* make_scorer(const Problem&, Scratch&);

}  // namespace tops::cpu::pairs
