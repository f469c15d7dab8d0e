// A metric's sums for narrow rows, with a pair of rows in each lane.
#pragma once

#include "backends/cpu/distance/metric_fold.h"

namespace tops::cpu::distance {

// Element k of a row of y is a number that all lanes share, or else a vector.
template <class T, bool IsShared> struct LaneFold {
  using V = Vec<T>;

  TOPS_INLINE static V element(const T* y, int64_t k) { return IsShared ? V(y[k]) : load(y + k * V::kLanes); }

  // x with each of `Count` rows of y. For rows of one chain, this is the order of gemm/fold.h.
  template <class Metric, int Count>
  TOPS_INLINE std::array<Sums<T>, Count> sums(const T* const* y, const Slice<T>& slice) const {
    std::array<Sums<T>, Count> totals;
    totals.fill({0, 0, 0});
    for (int64_t first = 0; first < width; first += gemm::RowLayout::kChainWords) {
      std::array<Sums<T>, Count> chains;
      chains.fill({0, 0, 0});
      const int64_t end = std::min(width, first + gemm::RowLayout::kChainWords);
      for (int64_t k = first; k < end; ++k) {
        TOPS_UNROLL for (int n = 0; n < Count; ++n) chains[n] =
            Metric::step(chains[n], x[k], element(y[n], k), slice);
      }
      TOPS_UNROLL for (int n = 0; n < Count; ++n) totals[n] = Metric::merge(totals[n], chains[n]);
    }
    return totals;
  }

  // For when some sums are out of range, as they are for equal rows. The other lanes keep their bits.
  template <class Metric> TOPS_INLINE Reduced<T> rescaled(const T* y, Slice<T> slice) const {
    using Largest = formula::Largest<Metric>;
    const Mask<T> keeps = Metric::in_range(sums<Metric, 1>(&y, slice)[0]);
    const formula::Pair<V> found = Largest::units(sums<Largest, 1>(&y, slice)[0]);
    slice.units = {select(keeps, V(1), found.x), select(keeps, V(1), found.y)};
    return {sums<formula::Rescaled<Metric>, 1>(&y, slice)[0], slice};
  }

  const V* x;
  int64_t width;
};

// Vectors as a matrix with a row in each lane.
template <class T> Matrix by_lanes(Vec<T>* vectors) {
  return row_major(vectors, kDtypeOf<T>, Vec<T>::kLanes).transposed();
}

}  // namespace tops::cpu::distance
