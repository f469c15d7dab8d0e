// One spatial axis of a pool, of upsample or of resize: which pixels of x each output position takes, and the
// reverse.
#pragma once

#include <span>

#include "backends/common/resize_call.h"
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
  const double* listed = nullptr;  // a filter's weights, in place of those
  int64_t stride = 0;              // of those

  double weight(int64_t n) const {
    return listed != nullptr ? listed[n * stride] : n == 0 ? weights[0] : weights[1];
  }
};

class Axis {
 public:
  // One pixel that is copied, for an image of fewer than three axes.
  Axis() = default;
  // `windows` must outlive it, and have no dilation.
  Axis(Call call, const Windows& windows, int axis);
  Axis(Call call, int64_t pixels, int64_t positions);
  // `filter` must outlive it.
  Axis(Call call, const formula::Filter& filter);

  int64_t pixels() const { return pixels_; }
  int64_t positions() const { return positions_; }
  // Whether a position's pixels all have the same weight.
  bool has_windows() const { return windows_ != nullptr || (filter_ != nullptr && filter_->is_box()); }
  Sources sources(int64_t position) const {
    if (filter_ == nullptr) return computed_sources(position);
    const auto [first, end] = ranges_[position];
    return {first,
            end - first,
            {1, 1},
            filter_->is_box() ? end - first : 1,
            weights_ != nullptr ? weights_ + position : nullptr,
            positions_};
  }

  // Ranges that hold all the pixels that some positions take, and all the positions that take some pixels.
  Range pixels_of(Range positions) const;
  Range positions_of(Range pixels) const;
  // Bounds on the lengths of those, for any range of this length.
  int64_t max_pixels(int64_t positions) const;
  int64_t max_positions(int64_t pixels) const;
  int64_t max_sources(bool backward, int64_t results) const {
    return backward ? max_positions(results) : max_pixels(results);
  }
  // A bound on the pixels that one position takes, or on the positions that take one pixel.
  int64_t max_taps(bool backward) const;

 private:
  Sources computed_sources(int64_t position) const;
  int64_t positions_before(int64_t coordinate) const;

  int64_t pixels_ = 1;
  int64_t positions_ = 1;
  const Windows* windows_ = nullptr;  // for a pool
  int axis_ = 0;
  bool counts_padding_ = false;
  bool averages_ = false;
  Sampling sampling_ = {0, 1, 1};
  bool is_linear_ = false;
  const formula::Filter* filter_ = nullptr;  // for resize, with the rest
  int64_t filter_taps_ = 1;
  int64_t overhang_ = 0;  // the positions that lie before the first pixel or past the last
  formula::PixelRange* ranges_ = nullptr;
  double* weights_ = nullptr;  // [taps, positions]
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
  TapList<T>* lists_;
  Tap<T>* taps_;
  Range results_;
  Range sources_;
};

}  // namespace tops::cpu::resample
