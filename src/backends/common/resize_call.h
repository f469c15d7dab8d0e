// A call of resize or of adaptive_average_pool, as passes that each filter up to three axes.
//
//   ResizeCall(call).for_each_pass(ResizePass::kMaxAxes, [&](ResizePass& pass) { ... });
#pragma once

#include <cmath>

#include "base/scalar.h"
#include "ops/conv/geometry/resize.h"
// It needs the primitives.
#include "formula/interpolation.h"

namespace tops {

// Neither operand is empty. Going backward, `from` has the positions and `to` has the pixels.
struct ResizePass {
  static constexpr int kMaxAxes = 3;

  View from;
  View to;
  std::span<const int> axes;
  std::span<const formula::Filter> filters;  // one for each axis
};

class ResizeCall {
 public:
  explicit ResizeCall(Call call) : call_(call), is_forward_(call->pass == TOPS_FORWARD) {
    const Resizing resizing(call);
    if (!resizing.is_pool) mode_ = static_cast<ResizeMode>(call.attr("mode").integer);
    if (element_count(resizing.shape) == 0) return;
    for (const ResizedAxis& a : std::span(resizing.axes.data(), resizing.count)) {
      axes_[count_] = a.axis;
      filters_[count_++] = resizing.is_pool ? box_filter(a) : filter_of(a);
    }
  }

  // Whether each result is a copy of an element.
  bool copies() const { return is_forward_ && mode_ == ResizeMode::kNearest; }
  ResizeMode mode() const { return mode_; }

  // The float in which sums are taken.
  tops_dtype type() const { return holding_float(call_.input(0)->dtype, working_float(call_)); }

  std::span<const formula::Filter> filters() const { return {filters_.data(), count_}; }

  // It writes the results that need no pass, and calls run(pass) for the rest.
  template <class Run> void for_each_pass(size_t max_axes, Run run) {
    View pixels(is_forward_ ? *call_.input(0) : *call_.input_grad(0));
    View positions(is_forward_ ? *call_.output() : *call_.output_grad());
    if (element_count(pixels.shape) == 0) return;
    crop(positions);
    View& from = is_forward_ ? pixels : positions;
    View& to = is_forward_ ? positions : pixels;
    if (element_count(positions.shape) == 0) return is_forward_ ? void() : fill(to, 0);
    if (count_ == 0) return call_.run("cast", {from.operand()}, to.operand());
    if (swells()) max_axes = 1;
    if (count_ > max_axes) shrink_first();
    for (size_t first = 0; first < count_; first += max_axes) {
      const std::span<const int> axes(axes_.data() + first, std::min(max_axes, count_ - first));
      Dims shape = from.shape;
      for (const int axis : axes) shape[axis] = to.shape[axis];
      const bool is_last = first + max_axes >= count_;
      ResizePass pass = {
          from, is_last ? to : View(*call_.temporary(copies() ? from.operand()->dtype : type(), shape)), axes,
          filters().subspan(first, axes.size())};
      run(pass);
      from = pass.to;
    }
  }

 private:
  static formula::Filter box_filter(const ResizedAxis& a) {
    const double pitch = a.from / a.to;
    return {
        0, 1, 1, 1, 0, 0, 1, 1, 1, pitch / 2 + 1, pitch, 0, a.pixels, a.positions, 0, 1, formula::kBoxFilter,
        0};
  }

  void place(formula::Filter& f, const ResizedAxis& a) const {
    using enum Coordinates;
    const auto rule = static_cast<Coordinates>(call_.attr("coordinates").integer);
    const auto pixels = static_cast<double>(a.pixels);
    const auto positions = static_cast<double>(a.positions);
    if (rule == kAlignCorners || (rule == kPytorchHalfPixel && a.positions == 1)) {
      f.step = pixels - 1;
      f.unit = std::max(positions - 1, 1.0);
      return;
    }
    if (rule == kCrop) {
      f.start = a.positions == 1 ? 1 : 0;
      f.step = a.roi_end - a.roi_start;
      f.stretch = pixels - 1;
      f.divisor = a.positions == 1 ? 2 : positions - 1;
      f.offset = a.roi_start * (pixels - 1);
      return;
    }
    const double scale = a.to / a.from;
    const bool is_centred = rule == kSymmetric && (!a.is_ratio || positions * a.from != pixels * a.to);
    if (a.is_ratio && !is_centred) {
      f.step = 2 * a.from;
      f.unit = 2 * a.to;
    } else {
      f.divisor = scale;
    }
    if (is_centred) f.offset = pixels / 2 * (1 - positions / (scale * pixels));
    if (rule != kAsymmetric) f.start = 0.5;
    if (rule != kAsymmetric && rule != kHalfPixelForNn) f.shift = f.unit / 2;
  }

  formula::Filter filter_of(const ResizedAxis& a) const {
    formula::Filter f = box_filter(a);
    place(f, a);
    const bool widens = call_.flag("antialias") && a.to < a.from;
    f.narrowing = widens ? a.to : 1;
    f.width = widens ? f.unit * a.from : f.unit;
    f.radius = (mode_ == ResizeMode::kCubic ? 2 : 1) * (widens ? a.from / a.to : 1);
    f.pitch = std::abs(f.step) * f.stretch / f.divisor / f.unit;
    f.cubic_a = call_.attr("cubic_a").real;
    f.excludes_outside = call_.flag("exclude_outside") ? 1 : 0;
    f.kind = mode_ == ResizeMode::kNearest  ? static_cast<int32_t>(call_.attr("rounding").integer)
             : mode_ == ResizeMode::kLinear ? formula::kLinearFilter
                                            : formula::kCubicFilter;
    if (f.step < 0) {
      f.first = f.positions - 1;
      f.direction = -1;
    }
    return f;
  }

  void fill(View to, double value) const {
    const tops_dtype dtype = to.operand()->dtype;
    const double rounded = is_integer(dtype) ? std::nearbyint(value) : value;
    const tops_operand scalar = scalar_operand(rounded);
    if (element_count(to.shape) > 0) call_.run("cast", {&scalar}, to.operand());
  }

  // Leaves the positions that lie in x, in rising order of their coordinates, and fills the others.
  void crop(View& positions) {
    const tops_attr* rule = call_.find_attr("coordinates");
    if (rule == nullptr || static_cast<Coordinates>(rule->integer) != Coordinates::kCrop) return;
    for (size_t n = 0; n < count_; ++n) {
      formula::Filter& f = filters_[n];
      const int axis = axes_[n];
      if (f.direction < 0) positions.flip(axis);
      const int64_t first = f.positions_before(0);
      const int64_t end = f.positions_before(static_cast<double>(f.pixels - 1), true);
      if (is_forward_) {
        fill(View(positions).slice(axis, 0, first), call_.attr("extrapolation").real);
        fill(View(positions).slice(axis, end, f.positions - end), call_.attr("extrapolation").real);
      }
      positions.slice(axis, first, end - first);
      f.first += f.direction * first;
      f.positions = end - first;
    }
  }

  // A pass takes its axes in a fixed order. If it enlarged one much before it shrank another, its work would
  // be the product of the two operands' extents.
  bool swells() const {
    constexpr double kMaxFactor = 4;
    std::array<double, 2> factors = {1, 1};  // by which some axes grow, and by which the others shrink
    for (const formula::Filter& f : filters()) {
      const auto [less, more] = std::minmax(f.pixels, f.positions);
      factors[f.positions < f.pixels ? 1 : 0] *= static_cast<double>(more) / static_cast<double>(less);
    }
    return !copies() && std::min(factors[0], factors[1]) > kMaxFactor;
  }

  // So that nothing between two passes is larger than both operands.
  void shrink_first() {
    size_t placed = 0;
    for (size_t n = 0; n < count_; ++n) {
      if ((filters_[n].positions < filters_[n].pixels) != is_forward_) continue;
      std::swap(axes_[placed], axes_[n]);
      std::swap(filters_[placed++], filters_[n]);
    }
  }

  Call call_;
  bool is_forward_;
  ResizeMode mode_ = ResizeMode::kLinear;
  size_t count_ = 0;
  std::array<int, kMaxRank> axes_;
  std::array<formula::Filter, kMaxRank> filters_;
};

}  // namespace tops
