// Where grid_sample and roi_align read an image, and how much two boxes overlap. Needs interpolation.h.
#pragma once

namespace tops {
namespace formula {

// ---- grid_sample

// The choices of its `mode` and of its `padding`, in order.
enum GridMode { kGridLinear, kGridNearest, kGridCubic };
enum GridPadding { kPadZeros, kPadBorder, kPadReflection };

// Whole numbers up to twice this are exact in float32, and so is a reflection.
enum { kMaxGridCoordinate = 1 << 23 };

// A point's taps along one axis. A slope is a weight's derivative by the grid's number. A tap that is left
// out has 0 for all three.
template <class V> struct GridTaps {
  V pixel[4];
  V weight[4];
  V slope[4];
};

template <class V> struct Reflection {
  V at;
  V sign;
};

// Folds x into [0, span], as between two mirrors.
template <class V> Reflection<V> reflection_within(V x, V span) {
  const V rest = abs(x) - floor(abs(x) / (span + span)) * (span + span);
  const V sign = select(x < 0, V(-1), V(1)) * select(rest < 0, V(-1), V(1));
  return {select(abs(rest) > span, span + span - abs(rest), abs(rest)),
          select(abs(rest) > span, -sign, sign)};
}

struct GridAxis {
  int32_t pixels;
  int32_t mode;
  int32_t padding;
  int32_t aligns_corners;

  int taps() const { return mode == kGridCubic ? 4 : mode == kGridLinear ? 2 : 1; }

  template <class V> GridTaps<V> taps_at(V number) const {
    const V last = pixels - 1;
    // The grid's -1 and 1 are `span` apart, and the first pixel's centre is `margin` after -1.
    const V span = aligns_corners != 0 ? pixels - 1 : pixels;
    const V margin = aligns_corners != 0 ? 0.0f : 0.5f;
    const bool is_point = aligns_corners != 0 && pixels == 1;
    const bool reflects = padding == kPadReflection && !is_point;
    const V limit = int32_t(kMaxGridCoordinate);
    const V unbounded = (number + 1) * (span * 0.5f);
    V along = select(isnan(unbounded), V(0), at_most(at_least(unbounded, -limit), limit));
    V rate = select(abs(unbounded) < limit, span * 0.5f, V(0));
    // Cubic pads each tap, and the other modes pad the coordinate.
    const bool pads_coordinate = mode != kGridCubic && padding != kPadZeros;
    if (pads_coordinate && reflects) {
      const Reflection<V> folded = reflection_within(along, span);
      along = folded.at;
      rate = rate * folded.sign;
    }
    V coordinate = along - margin;
    if (pads_coordinate) {
      rate = select(coordinate > 0 && coordinate < last, rate, V(0));
      coordinate = at_most(at_least(coordinate, V(0)), last);
    }

    const V below = floor(coordinate);
    const V past = coordinate - below;
    const V short_of = (below + 1) - coordinate;
    const V a = -0.75f;
    GridTaps<V> found = {{below, below + 1, below, below}, {short_of, past, 0, 0}, {-rate, rate, 0, 0}};
    if (mode == kGridNearest) found = {{rint(coordinate), 0, 0, 0}, {1, 0, 0, 0}, {0, 0, 0, 0}};
    if (mode == kGridCubic) {
      // The kernel is written in the two distances here, which keeps the small weights' digits.
      found = {{below - 1, below, below + 1, below + 2},
               {a * past * short_of * short_of, cubic_inner(past, a), cubic_inner(short_of, a),
                a * short_of * past * past},
               {rate * cubic_outer_slope(past + 1, a), rate * cubic_inner_slope(past, a),
                -rate * cubic_inner_slope(short_of, a), -rate * cubic_outer_slope(short_of + 1, a)}};
    }
    for (int n = 0; n < taps(); ++n) {
      V pixel = found.pixel[n];
      if (mode == kGridCubic && reflects) pixel = reflection_within(pixel + margin, span).at - margin;
      found.pixel[n] = at_most(at_least(pixel, V(0)), last);
      if (padding != kPadZeros) continue;
      found.weight[n] = select(found.pixel[n] == pixel, found.weight[n], V(0));
      found.slope[n] = select(found.pixel[n] == pixel, found.slope[n], V(0));
    }
    return found;
  }
};

// ---- roi_align

// The choices of its `mode`, in order.
enum RoiMode { kRoiAverage, kRoiMax, kRoiMaxTerm };

enum { kMaxSamplingRatio = 256 };

// The weights of a pixel and of the next. Both are 0 for a sample outside the image.
struct RoiSample {
  int64_t pixel;
  Float64 weight[2];
};

struct RoiRule {
  Float64 scale;
  int64_t ratio;
  int64_t is_aligned;
};

// One side of a box, cut into bins that each have `samples` samples.
struct RoiAxis {
  Float64 start;
  Float64 extent;
  int64_t bins;
  int64_t samples;
  int64_t pixels;

  static RoiAxis between(Float64 low, Float64 high, RoiRule rule, int64_t bins, int64_t pixels) {
    const Float64 shift = rule.is_aligned != 0 ? 0.5f : 0.0f;
    const Float64 start = low * rule.scale - shift;
    const Float64 end = high * rule.scale - shift;
    const Float64 limit = 1 << 30;
    if (!(start >= -limit && start <= limit && end >= -limit && end <= limit)) return {0, 0, bins, 0, pixels};
    const Float64 extent = rule.is_aligned == 0 && end - start < Float64(1) ? Float64(1) : end - start;
    const int64_t samples = rule.ratio > 0 ? rule.ratio : whole_above(extent / Float64(bins));
    return {start, extent, bins, samples > 0 ? samples : 0, pixels};
  }

  // Which samples of a bin to visit: all that are in the image, and one or more of those before and after.
  PixelRange candidates(int64_t bin) const {
    if (samples <= kMaxSamplingRatio) return {0, samples};
    const Float64 density = Float64(bins * samples) / extent;
    const int64_t first = whole_below((Float64(-1) - start) * density) - 2 - bin * samples;
    const int64_t last = whole_below((Float64(pixels) - start) * density) + 2 - bin * samples;
    return {nearest_pixel(first, samples), nearest_pixel(last, samples) + 1};
  }

  RoiSample sample(int64_t bin, int64_t n) const {
    const Float64 at =
        start + (Float64(bin * samples + n) + Float64(0.5f)) * extent / Float64(bins * samples);
    if (at < Float64(-1) || at > Float64(pixels)) return {0, {0, 0}};
    if (at <= Float64(0)) return {0, {1, 0}};
    const int64_t below = int64_t(at);
    if (below >= pixels - 1) return {pixels - 1, {1, 0}};
    return {below, {Float64(below + 1) - at, at - Float64(below)}};
  }
};

// ---- nms

template <class V> struct Rectangle {
  V low[2];
  V high[2];
  V area;
};

// From two opposite corners, or from a centre and two extents. A box with a NaN gets an area of NaN.
template <class V> Rectangle<V> rectangle_of(V a, V b, V c, V d, bool is_centred) {
  Rectangle<V> box = {{minimum(a, c), minimum(b, d)}, {maximum(a, c), maximum(b, d)}, 0};
  if (is_centred) box = {{a - c * 0.5f, b - d * 0.5f}, {a + c * 0.5f, b + d * 0.5f}, 0};
  box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
  return box;
}

// Whether their intersection over their union is above a threshold of 0 or more.
template <class V> auto overlap_exceeds(Rectangle<V> p, Rectangle<V> q, V threshold) {
  const V width = at_least(at_most(p.high[0], q.high[0]) - at_least(p.low[0], q.low[0]), V(0));
  const V height = at_least(at_most(p.high[1], q.high[1]) - at_least(p.low[1], q.low[1]), V(0));
  return width * height / (p.area + q.area - width * height) > threshold;
}

}  // namespace formula
}  // namespace tops
