// One spatial axis of a pool or of upsample: which pixels of x each output position takes, and the reverse.
#pragma once

#include <span>

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/parallel/workers.h"
#include "ops/conv/geometry/upsample.h"
#include "ops/conv/geometry/windows.h"

namespace tops::cpu::resample {

// The pixels that one output position takes: first, first + 1, ...
struct Sources {
  int64_t first;
  int64_t count;
  std::array<double, 2> weights = {1, 1};  // only upsample has others
  int64_t divisor = 1;
};

class Axis {
 public:
  // One pixel that is copied, for an image of fewer than three axes.
  Axis() = default;
  // `windows` must outlive it, and have no dilation.
  Axis(Call call, const Windows& windows, int axis);
  Axis(Call call, int64_t pixels, int64_t positions);

  int64_t pixels() const { return pixels_; }
  int64_t positions() const { return positions_; }
  bool has_windows() const { return windows_ != nullptr; }
  Sources sources(int64_t position) const;

  // Ranges that hold all the pixels that some positions take, and all the positions that take some pixels.
  Range pixels_of(Range positions) const;
  Range positions_of(Range pixels) const;
  // Bounds on the lengths of those, for any range of this length.
  int64_t max_pixels(int64_t positions) const;
  int64_t max_positions(int64_t pixels) const;
  // A bound on the pixels that one position takes, or on the positions that take one pixel.
  int64_t max_taps(bool backward) const;

 private:
  int64_t positions_before(int64_t coordinate) const;

  int64_t pixels_ = 1;
  int64_t positions_ = 1;
  const Windows* windows_ = nullptr;  // null for upsample
  int axis_ = 0;
  bool counts_padding_ = false;
  bool averages_ = false;
  Sampling sampling_ = {0, 1, 1};
  bool is_linear_ = false;
};

// One term of a result.
template <class T> struct Tap {
  int64_t index;
  T weight;
};

template <class T> struct TapList {
  Tap<T>* taps;
  int64_t count;
  T divisor;

  std::span<Tap<T>> all() const { return {taps, static_cast<size_t>(count)}; }
};

// The taps of a range of results along an axis, in rising order. The results are output positions, or pixels
// of x's gradient if it goes backward. Its size is in proportion to the results and their sources, since the
// lists of windows that overlap share their taps.
template <class T> class TapTable {
 public:
  TapTable(const Axis& axis, bool backward, int64_t max_results, Scratch& scratch);

  void cover(Range results);

  // The taps' indices count from the start of this.
  Range sources() const { return sources_; }
  // One for each result.
  const TapList<T>* lists() const { return lists_; }

 private:
  void list_windows();
  void list_neighbours();

  const Axis* axis_;
  bool backward_;
  int64_t max_taps_;
  TapList<T>* lists_;
  Tap<T>* taps_;
  Range results_;
  Range sources_;
};

}  // namespace tops::cpu::resample
