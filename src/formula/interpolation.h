// The filters of resize and adaptive_average_pool along one axis, on plain numbers. It needs no other file.
#pragma once

namespace tops {
namespace formula {

// Keys's cubic kernel at a distance of up to 1, and of 1 to 2. The factors make it exactly 0 at 1 and at 2.
template <class V> V cubic_inner(V d, V a) { return (d - 1) * (((a + 2) * d - 1) * d - 1); }
template <class V> V cubic_outer(V d, V a) { return a * (d - 1) * (d - 2) * (d - 2); }
template <class V> V cubic_inner_slope(V d, V a) { return (3 * (a + 2) * d - 2 * (a + 3)) * d; }
template <class V> V cubic_outer_slope(V d, V a) { return a * (d - 2) * (3 * d - 4); }

// For a number that int64 holds.
inline int64_t whole_below(Float64 x) {
  const int64_t whole = int64_t(x);
  return Float64(whole) > x ? whole - 1 : whole;
}
inline int64_t whole_above(Float64 x) { return -whole_below(-x); }

inline int64_t nearest_pixel(int64_t at, int64_t pixels) {
  return at < 0 ? 0 : at < pixels ? at : pixels - 1;
}

// From `first` to before `end`.
struct PixelRange {
  int64_t first;
  int64_t end;
};

// The positions whose ranges meet `pixels`. Both ends of the ranges rise with the position.
template <class Ranges> PixelRange positions_with(Ranges ranges, int64_t count, PixelRange pixels) {
  int64_t ends[2] = {0, 0};
  for (int side = 0; side < 2; ++side) {
    for (int64_t high = count; ends[side] < high;) {
      const int64_t middle = (ends[side] + high) / 2;
      const bool is_before =
          side == 0 ? ranges[middle].end <= pixels.first : ranges[middle].first < pixels.end;
      if (is_before) ends[side] = middle + 1;
      if (!is_before) high = middle;
    }
  }
  return {ends[0], ends[1]};
}

// The first four are the choices of resize's `rounding`, in order.
enum FilterKind {
  kNearestLower,
  kNearestUpper,
  kPixelBelow,
  kPixelAbove,
  kLinearFilter,
  kCubicFilter,
  kBoxFilter
};

// How `positions` results are made from `pixels` elements. A position's coordinate is its numerator over
// `unit`. Where the scale is a ratio of extents both are whole, so that a weight of 0 is exactly that.
struct Filter {
  // The numerator of i is (i + start) * step * stretch / divisor + offset - shift, which rounds as ONNX's
  // formulas do. Position p is i = first + direction * p, so that coordinates never fall.
  Float64 start;
  Float64 step;
  Float64 stretch;
  Float64 divisor;
  Float64 offset;
  Float64 shift;
  Float64 unit;
  // A difference of numerators, times `narrowing` and over `width`, is the distance that the kernel is given.
  Float64 narrowing;
  Float64 width;
  Float64 radius;  // of the kernel, in pixels
  Float64 pitch;   // about how many pixels lie between neighbouring positions
  Float64 cubic_a;
  int64_t pixels;
  int64_t positions;
  int64_t first;
  int64_t direction;
  int32_t kind;
  int32_t excludes_outside;

  bool is_nearest() const { return kind < kLinearFilter; }
  bool is_box() const { return kind == kBoxFilter; }

  Float64 numerator(int64_t position) const {
    return (Float64(first + direction * position) + start) * step * stretch / divisor + offset - shift;
  }

  // How many positions lie before a coordinate, or at it too.
  int64_t positions_before(Float64 coordinate, bool or_at = false) const {
    int64_t low = 0;
    for (int64_t high = positions; low < high;) {
      const int64_t middle = (low + high) / 2;
      const Float64 at = numerator(middle) / unit;
      const bool is_before = at < coordinate || (or_at && at == coordinate);
      if (is_before) low = middle + 1;
      if (!is_before) high = middle;
    }
    return low;
  }

  // A bound on the pixels that a position takes.
  int64_t max_taps() const {
    if (is_nearest()) return 1;
    const int64_t taps =
        is_box() ? pixels / positions + (pixels % positions != 0 ? 2 : 0) : 2 * whole_above(radius);
    return taps < pixels ? taps : pixels;
  }

  // What the kernel covers at a numerator, which may reach past the axis.
  PixelRange window(Float64 at) const {
    const Float64 coordinate = at / unit;
    const int64_t below = whole_below(coordinate);
    const Float64 past = coordinate - Float64(below);
    if (!is_nearest()) return {below + whole_below(past - radius) + 1, below + whole_above(past + radius)};
    const bool rises = kind == kNearestLower   ? past > Float64(0.5f)
                       : kind == kNearestUpper ? past >= Float64(0.5f)
                                               : kind == kPixelAbove && past > Float64(0);
    return {below + (rises ? 1 : 0), below + (rises ? 2 : 1)};
  }

  // The pixels at the axis's ends stand for those past them.
  PixelRange clamped(PixelRange range) const {
    return {nearest_pixel(range.first, pixels), nearest_pixel(range.end - 1, pixels) + 1};
  }

  PixelRange pixels_of(int64_t position) const {
    if (is_box()) return {position * pixels / positions, ((position + 1) * pixels - 1) / positions + 1};
    return clamped(window(numerator(position)));
  }

  // Up to a factor that all pixels share.
  Float64 kernel_at(Float64 difference) const {
    const Float64 distance = (difference < Float64(0) ? -difference : Float64(difference)) * narrowing;
    if (kind == kLinearFilter) return distance < width ? width - distance : Float64(0);
    const Float64 d = distance / width;
    return d < Float64(1) ? cubic_inner(d, cubic_a) : d < Float64(2) ? cubic_outer(d, cubic_a) : Float64(0);
  }

  // Returns `pixels_of`, and writes a weight for each. They add up to 1, or are all 0.
  template <class Weights> PixelRange weigh(int64_t position, Weights weights) const {
    if (is_nearest() || is_box()) {
      const PixelRange range = pixels_of(position);
      const Float64 share = Float64(1) / Float64(range.end - range.first);
      for (int64_t n = 0; n < range.end - range.first; ++n) weights[n] = share;
      return range;
    }
    const Float64 at = numerator(position);
    const PixelRange covered = window(at);
    const PixelRange range = clamped(covered);
    Float64 total = 0;
    Float64 held = 0;  // the weight of the pixel so far
    for (int64_t pixel = covered.first; pixel < covered.end; ++pixel) {
      const int64_t taken = nearest_pixel(pixel, pixels);
      const Float64 weight =
          excludes_outside != 0 && taken != pixel ? Float64(0) : kernel_at(Float64(pixel) * unit - at);
      held = pixel > 0 && pixel < pixels ? Float64(weight) : held + weight;
      weights[taken - range.first] = held;
      total = total + weight;
    }
    for (int64_t n = 0; n < range.end - range.first; ++n) {
      const Float64 weight = weights[n];
      weights[n] = total == Float64(0) ? Float64(0) : weight / total;
    }
    return range;
  }
};

}  // namespace formula
}  // namespace tops
