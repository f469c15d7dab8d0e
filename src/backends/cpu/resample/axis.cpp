#include "backends/cpu/resample/axis.h"

#include <cmath>
#include <utility>

namespace tops::cpu::resample {
namespace {

Range between(int64_t first, int64_t end) { return {first, std::max<int64_t>(end - first, 0)}; }

// How many of 0, step, 2 step, ... are below `bound`.
int64_t steps_below(int64_t bound, int64_t step) { return ceil_div(std::max<int64_t>(bound, 0), step); }

// Extreme attributes overflow 64 bits on the way to a bound.
using Wide = __int128;

int64_t capped(Wide count, int64_t cap) { return count < cap ? static_cast<int64_t>(count) : cap; }

// The filter is a copy whose kind is a constant, which lets the compiler vectorise the loops over positions.
// On one long axis the taps take longer to find than to fold.
template <formula::FilterKind Kind>
[[gnu::flatten]] void find_ranges(formula::Filter filter, formula::PixelRange* ranges, double* /*weights*/) {
  filter.kind = Kind;
  for (int64_t position = 0; position < filter.positions; ++position) {
    const auto [first, end] = filter.pixels_of(position);
    ranges[position].first = first;
    ranges[position].end = end;
  }
}

struct Column {
  double* first;
  int64_t stride;

  double& operator[](int64_t n) const { return first[n * stride]; }
};

// Likewise for Filter::weigh, which is itself called only near the ends of the axis.
template <formula::FilterKind Kind>
[[gnu::flatten]] void weigh_all(formula::Filter filter, formula::PixelRange* ranges, double* weights) {
  constexpr int64_t kRun = 128;
  filter.kind = Kind;
  const int64_t taps = filter.max_taps();
  for (int64_t first = 0; first < filter.positions; first += kRun, ranges += kRun, weights += kRun) {
    const int64_t count = std::min(kRun, filter.positions - first);
    std::array<double, kRun> numerators;
    std::array<double, kRun> starts;
    std::array<double, kRun> ends;
    std::array<double, kRun> totals = {};
    for (int64_t i = 0; i < count; ++i) {
      numerators[i] = filter.numerator(first + i);
      const auto [start, end] = filter.window(numerators[i]);
      ranges[i] = {start, end};
      starts[i] = static_cast<double>(start);
      ends[i] = static_cast<double>(end);
    }
    for (int64_t n = 0; n < taps; ++n) {
      for (int64_t i = 0; i < count; ++i) {
        const double pixel = starts[i] + static_cast<double>(n);
        const double weight = filter.kernel_at(pixel * filter.unit - numerators[i]);
        totals[i] += weights[n * filter.positions + i] = pixel < ends[i] ? weight : 0;
      }
    }
    for (int64_t n = 0; n < taps; ++n) {
      for (int64_t i = 0; i < count; ++i) weights[n * filter.positions + i] /= totals[i];
    }
    for (int64_t i = 0; i < count; ++i) {
      if (ranges[i].first < 0 || ranges[i].end > filter.pixels || totals[i] == 0)
        ranges[i] = filter.weigh(first + i, Column{weights + i, filter.positions});
    }
  }
}

}  // namespace

Axis::Axis(Call call, const Windows& windows, int axis)
    : pixels_(windows.image[axis]), positions_(windows.positions[axis]), windows_(&windows), axis_(axis) {
  const tops_attr* counts_padding = call.find_attr("count_include_pad");
  averages_ = counts_padding != nullptr;
  counts_padding_ = averages_ && counts_padding->integer != 0;
}

Axis::Axis(Call call, int64_t pixels, int64_t positions)
    : pixels_(pixels),
      positions_(positions),
      sampling_(sampling_of(call, pixels, positions)),
      is_linear_(upsample_mode(call) == UpsampleMode::kLinear) {}

Axis::Axis(Call call, const formula::Filter& filter)
    : pixels_(filter.pixels),
      positions_(filter.positions),
      filter_(&filter),
      filter_taps_(filter.max_taps()) {
  const bool has_weights = !filter.is_box() && !filter.is_nearest();
  ranges_ = call.scratch<formula::PixelRange>(positions_);
  if (has_weights)
    weights_ = call.scratch<double>(checked_mul(positions_, filter_taps_, "the number of taps"));
  if (!filter.is_box())
    overhang_ =
        filter.positions_before(0) + positions_ - filter.positions_before(static_cast<double>(pixels_ - 1));
  if (call.is_preparing()) return;
  using enum formula::FilterKind;
  constexpr std::array kByKind = {find_ranges<kNearestLower>, find_ranges<kNearestUpper>,
                                  find_ranges<kPixelBelow>,   find_ranges<kPixelAbove>,
                                  weigh_all<kLinearFilter>,   weigh_all<kCubicFilter>,
                                  find_ranges<kBoxFilter>};
  kByKind[filter.kind](filter, ranges_, weights_);
}

Sources Axis::computed_sources(int64_t position) const {
  if (windows_ != nullptr) {
    const int64_t start = position * windows_->stride[axis_] - windows_->before[axis_];
    const int64_t kernel = windows_->kernel[axis_];
    const int64_t first = std::max<int64_t>(start, 0);
    Sources window = {first, std::min(kernel, pixels_ - start) - (first - start)};
    if (averages_) window.divisor = window.count;
    if (counts_padding_) window.divisor = std::min(kernel, pixels_ + windows_->after[axis_] - start);
    return window;
  }
  const auto [start, step, unit] = sampling_;
  const int64_t coordinate = std::clamp<int64_t>(start + step * position, 0, (pixels_ - 1) * unit);
  const int64_t past = coordinate % unit;
  // A weight of 0 is left out, since 0 times an infinity is NaN.
  if (!is_linear_ || past == 0) return {coordinate / unit, 1};
  const auto share = [whole = static_cast<double>(unit)](int64_t n) {
    return static_cast<double>(n) / whole;
  };
  return {coordinate / unit, 2, {share(unit - past), share(past)}};
}

Range Axis::pixels_of(Range positions) const {
  const Sources last = sources(positions.end() - 1);
  return between(sources(positions.first).first, last.first + last.count);
}

int64_t Axis::positions_before(int64_t coordinate) const {
  const auto [start, step, unit] = sampling_;
  if (coordinate <= 0) return 0;
  if (coordinate > (pixels_ - 1) * unit) return positions_;
  return std::min(steps_below(coordinate - start, step), positions_);
}

Range Axis::positions_of(Range pixels) const {
  if (filter_ != nullptr) {
    const formula::PixelRange found =
        formula::positions_with(ranges_, positions_, {pixels.first, pixels.end()});
    return between(found.first, found.end);
  }
  if (windows_ == nullptr) {
    const int64_t unit = sampling_.unit;
    return between(positions_before(is_linear_ ? (pixels.first - 1) * unit + 1 : pixels.first * unit),
                   positions_before(pixels.end() * unit));
  }
  const auto starting_before = [&](int64_t pixel) {
    return std::min(steps_below(pixel + windows_->before[axis_], windows_->stride[axis_]), positions_);
  };
  return between(starting_before(pixels.first - (windows_->span(axis_) - 1)), starting_before(pixels.end()));
}

int64_t Axis::max_pixels(int64_t positions) const {
  const Wide steps = positions - 1;
  if (filter_ != nullptr) {
    const double reach = std::ceil(static_cast<double>(steps) * filter_->pitch) + (steps > 0 ? 1 : 0);
    return capped(static_cast<Wide>(reach) + filter_taps_, pixels_);
  }
  if (windows_ != nullptr) return capped(steps * windows_->stride[axis_] + windows_->span(axis_), pixels_);
  return capped((steps * sampling_.step + sampling_.unit - 1) / sampling_.unit + (is_linear_ ? 2 : 1),
                pixels_);
}

int64_t Axis::max_positions(int64_t pixels) const {
  if (filter_ != nullptr) {
    const double reach = (static_cast<double>(pixels) + 2 * filter_->radius) / filter_->pitch;
    return reach < static_cast<double>(positions_)
               ? capped(static_cast<Wide>(reach) + 2 + overhang_, positions_)
               : positions_;
  }
  if (windows_ != nullptr)
    return capped((Wide{pixels} + windows_->span(axis_) - 2) / windows_->stride[axis_] + 1, positions_);
  if (sampling_.step == 0) return positions_;
  return capped((Wide{pixels} + (is_linear_ ? 1 : 0)) * sampling_.unit / sampling_.step + 1, positions_);
}

int64_t Axis::max_taps(bool backward) const {
  const int64_t reach = backward ? max_positions(1) : max_pixels(1);
  return windows_ != nullptr ? std::min(reach, windows_->kernel[axis_]) : reach;
}

template <class T>
TapTable<T>::TapTable(const Axis& axis, bool backward, int64_t max_results, Scratch& scratch)
    : axis_(&axis),
      backward_(backward),
      lists_(scratch.take<TapList<T>>(max_results)),
      taps_(scratch.take<Tap<T>>(axis.has_windows()
                                     ? axis.max_sources(backward, max_results)
                                     : checked_mul(backward ? axis.max_positions(max_results) : max_results,
                                                   axis.max_taps(false), "the number of taps"))) {}

template <class T> void TapTable<T>::cover(Range results) {
  if (results == results_) return;
  results_ = results;
  sources_ = backward_ ? axis_->positions_of(results) : axis_->pixels_of(results);
  axis_->has_windows() ? list_windows() : list_neighbours();
}

// Each source has one tap, and each list is a run of those.
template <class T> void TapTable<T>::list_windows() {
  if (!backward_) {
    for (int64_t pixel = 0; pixel < sources_.count; ++pixel) taps_[pixel] = {pixel, 1};
    for (int64_t position = 0; position < results_.count; ++position) {
      const Sources from = axis_->sources(results_.first + position);
      lists_[position] = {taps_ + (from.first - sources_.first), from.count, static_cast<T>(from.divisor)};
    }
    return;
  }
  // A pixel's list runs from the first window that ends after it, to before the first that starts after it.
  int64_t opened = 0;
  int64_t closed = 0;
  const auto advance = [&](int64_t position, int64_t start, int64_t end) {
    for (; opened < std::min(end - results_.first, results_.count); ++opened)
      lists_[opened] = {taps_ + position, 0, 1};
    for (; closed < std::min(start - results_.first, results_.count); ++closed)
      lists_[closed].count = taps_ + position - lists_[closed].taps;
  };
  for (int64_t position = 0; position < sources_.count; ++position) {
    const Sources from = axis_->sources(sources_.first + position);
    taps_[position] = {position, static_cast<T>(1 / static_cast<double>(from.divisor))};
    advance(position, from.first, from.first + from.count);
  }
  advance(sources_.count, results_.end(), results_.end());
}

// A weight of 0 is left out, since 0 times an infinity is NaN.
template <class T> [[gnu::flatten]] void TapTable<T>::list_neighbours() {
  const Range positions = backward_ ? sources_ : results_;
  const Range pixels = backward_ ? results_ : sources_;
  // These are copies, so that the compiler sees that no store changes them.
  const Axis axis = *axis_;
  TapList<T>* const lists = lists_;
  Tap<T>* next = taps_;
  const auto for_each_tap = [&](int64_t position, auto visit) {
    const Sources from = axis.sources(positions.first + position);
    const int64_t first = from.first - pixels.first;
    for (int64_t n = std::max<int64_t>(-first, 0); n < std::min(from.count, pixels.count - first); ++n) {
      if (const auto weight = static_cast<T>(from.weight(n)); weight != 0) visit(first + n, weight);
    }
  };
  if (!backward_) {
    for (int64_t position = 0; position < positions.count; ++position) {
      Tap<T>* const first = next;
      for_each_tap(position, [&](int64_t pixel, T weight) { *next++ = {pixel, weight}; });
      lists[position] = {first, next - first, 1};
    }
    return;
  }
  std::fill_n(lists, pixels.count, TapList<T>{next, 0, 1});
  for (int64_t position = 0; position < positions.count; ++position)
    for_each_tap(position, [&](int64_t pixel, T) { ++lists[pixel].count; });
  for (TapList<T>& list : std::span(lists, pixels.count))
    list.taps = std::exchange(next, next + std::exchange(list.count, 0));
  for (int64_t position = 0; position < positions.count; ++position)
    for_each_tap(position, [&](int64_t pixel, T weight) {
      lists[pixel].taps[lists[pixel].count++] = {position, weight};
    });
}

template class TapTable<float>;
template class TapTable<double>;

}  // namespace tops::cpu::resample
