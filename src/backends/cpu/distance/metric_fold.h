// The formulas of the metrics (formula/metrics.h), as GEMM folds.
#pragma once

#include "backends/cpu/distance/problem.h"
#include "backends/cpu/gemm/unpacked_kernel.h"

namespace tops::cpu::distance {

using gemm::broadcast_lane;
using gemm::kLanes;

template <class T> using Sums = formula::Sums<Vec<T>>;
template <class T> using Slice = formula::Slice<Vec<T>>;

template <class T> Slice<T> slice_of(const Problem& problem) {
  return {problem.parameter, problem.width(), {1, 1}};
}

template <class V, size_t Count> TOPS_INLINE formula::Sums<V> to_sums(std::array<V, Count> state) {
  formula::Sums<V> sums = {state[0], 0, 0};
  if constexpr (Count > 1) sums.b = state[1];
  if constexpr (Count > 2) sums.c = state[2];
  return sums;
}

template <class T> TOPS_INLINE Slice<T> broadcast_lane(const Slice<T>& slice, int64_t n) {
  return {
      slice.parameter, slice.length, {broadcast_lane(slice.units.x, n), broadcast_lane(slice.units.y, n)}};
}

template <class Metric, class T> struct MetricFold {
  using Word = T;
  using State = std::array<Vec<T>, Metric::kSums>;
  static constexpr bool kCostly = std::is_same_v<Metric, formula::Minkowski>;
  static constexpr bool kConstants = !std::is_same_v<Metric, formula::SqEuclidean>;
  static constexpr bool kReadsHalves =
      std::is_same_v<T, float> &&
      (std::is_same_v<Metric, formula::SqEuclidean> || std::is_same_v<Metric, formula::CosineSimilarity>);

  TOPS_INLINE static State to_state(Sums<T> sums) {
    State state;
    state[0] = sums.a;
    if constexpr (Metric::kSums > 1) state[1] = sums.b;
    if constexpr (Metric::kSums > 2) state[2] = sums.c;
    return state;
  }
  TOPS_INLINE State step(State s, Vec<T> x, Vec<T> y) const {
    return to_state(Metric::step(to_sums(s), x, y, slice));
  }
  TOPS_INLINE static State merge(State s, State t) { return to_state(Metric::merge(to_sums(s), to_sums(t))); }

  Slice<T> slice;
};

template <class Metric, class T> struct RescaledFold : MetricFold<formula::Rescaled<Metric>, T> {
  static constexpr bool kCostly = true;

  TOPS_INLINE RescaledFold for_pair(int64_t n) const { return {{broadcast_lane(this->slice, n)}}; }
};

// All that a metric's result and gradient need to know of a vector of pairs.
template <class T> struct Reduced {
  Sums<T> sums;
  Slice<T> slice;
};

// Recomputes the pairs whose sums are out of range, with their elements divided by the largest. The other
// lanes keep their bits.
template <class Metric, class T>
[[gnu::noinline]] void rescale(gemm::UnpackedKernel& unpacked, const gemm::Pairs& pairs,
                               Reduced<T>& reduced) {
  using Largest = formula::Largest<Metric>;
  const auto found = Largest::units(to_sums(unpacked.fold(MetricFold<Largest, T>{reduced.slice}, pairs)));
  const Mask<T> keep = Metric::in_range(reduced.sums) || (found.x == 1 && found.y == 1);
  if (all(keep)) return;
  reduced.slice.units = {select(keep, Vec<T>(1), found.x), select(keep, Vec<T>(1), found.y)};
  const Sums<T> old = reduced.sums;
  const Sums<T> fresh = to_sums(unpacked.fold(RescaledFold<Metric, T>{{reduced.slice}}, pairs));
  reduced.sums = {select(keep, old.a, fresh.a), select(keep, old.b, fresh.b), select(keep, old.c, fresh.c)};
}

}  // namespace tops::cpu::distance
