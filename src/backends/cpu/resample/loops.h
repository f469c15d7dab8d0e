// What the inner loops of resampling share. A lane is a channel, and no lane affects another.
#pragma once

#include "backends/cpu/resample/tiles.h"
#include "backends/cpu/simd/elements.h"

namespace tops::cpu::resample {

// A task that adds or compares this many taps for each result asks after each row whether to stop.
inline constexpr int64_t kManyTaps = 32;

// Calls visit(i, vectors) for groups of vectors that cover [0, width), where `vectors` is a constant. The
// last vector overlaps the one before it, or runs past the end if it is the only one.
template <class T, class Visit> TOPS_INLINE void for_each_group(int64_t width, Visit visit) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  int64_t i = 0;
  for (; i + 4 * kLanes <= width; i += 4 * kLanes) visit(i, std::integral_constant<int, 4>());
  if (i + 2 * kLanes <= width) {
    visit(i, std::integral_constant<int, 2>());
    i += 2 * kLanes;
  }
  const int64_t last = std::max<int64_t>(width - kLanes, 0);
#pragma GCC unroll 1
  for (; i < width; i += kLanes) visit(std::min(i, last), std::integral_constant<int, 1>());
}

template <int Count, class Visit> TOPS_INLINE void unrolled(Visit visit) {
#pragma GCC unroll 4
  for (int n = 0; n < Count; ++n) visit(n);
}

// The greatest of the vectors that the taps name, of which there must be one.
template <int Count, class T>
TOPS_INLINE std::array<Vec<T>, Count> maxima(const T* from, int64_t stride, const TapList<T>& list) {
  std::array<Vec<T>, Count> best;
  const T* first = from + list.taps[0].index * stride;
  // Negated, since a minimum that keeps NaN and the sign of zero takes fewer steps than such a maximum.
  unrolled<Count>([&](int n) { best[n] = -load(first + n * Vec<T>::kLanes); });
  for (const Tap<T>& tap : list.all().subspan(1)) {
    const T* at = from + tap.index * stride;
    unrolled<Count>([&](int n) { best[n] = minimum(best[n], -load(at + n * Vec<T>::kLanes)); });
  }
  unrolled<Count>([&](int n) { best[n] = -best[n]; });
  return best;
}

// A sum whose error does not grow with the number of its terms.
template <class V> struct CompensatedSum {
  V rounded = 0;
  V error = 0;

  TOPS_INLINE void add(V term) {
    const formula::Wide<V> sum = formula::two_sum(rounded, term);
    rounded = sum.high;
    error = error + sum.low;
  }
  TOPS_INLINE V total() const { return select(isfinite(error), rounded + error, rounded); }
};

// The three axes' tables for one tile.
template <class T> class TileTaps {
 public:
  TileTaps(const Axes& axes, bool backward, const Triple& max_results, Scratch& scratch)
      : tables_{{{axes[0], backward, max_results[0], scratch},
                 {axes[1], backward, max_results[1], scratch},
                 {axes[2], backward, max_results[2], scratch}}},
        rows_(scratch.take<Tap<T>>(axes[0].max_taps(backward) * axes[1].max_taps(backward))) {}

  // Returns the tile of their sources.
  Tile cover(Tile results) {
    for (int axis = 0; axis < 3; ++axis) {
      tables_[axis].cover(results.box[axis]);
      results.box[axis] = tables_[axis].sources();
    }
    return results;
  }

  // For a row of results: the rows of sources in row-major order, as offsets at these strides. Each has the
  // weight that `weigh` makes of its taps along the first two axes.
  template <class Weigh>
  TapList<T> rows(int64_t depth, int64_t height, const Triple& strides, Weigh weigh) const {
    const TapList<T>& depths = tables_[0].lists()[depth];
    const TapList<T>& heights = tables_[1].lists()[height];
    TapList<T> list = {rows_, 0, depths.divisor * heights.divisor};
    for (const Tap<T>& a : depths.all()) {
      for (const Tap<T>& b : heights.all())
        rows_[list.count++] = {a.index * strides[0] + b.index * strides[1], weigh(a, b)};
    }
    return list;
  }

  const TapList<T>* columns() const { return tables_[2].lists(); }

 private:
  std::array<TapTable<T>, 3> tables_;
  Tap<T>* rows_;
};

}  // namespace tops::cpu::resample
