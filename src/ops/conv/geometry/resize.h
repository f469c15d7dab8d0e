// The extents and scales that a call of resize or of adaptive_average_pool asks for.
#pragma once

#include "base/call.h"

namespace tops {

// The choices of resize's `mode` and `coordinates`, in order.
enum class ResizeMode { kNearest, kLinear, kCubic };
enum class Coordinates {
  kHalfPixel,
  kSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kHalfPixelForNn,
  kCrop
};

struct ResizedAxis {
  int axis;
  int64_t pixels;
  int64_t positions;
  // The scale is to / from. Where extents give it both are whole, and else `from` is 1.
  double to;
  double from;
  bool is_ratio;
  double roi_start = 0;
  double roi_end = 1;
};

struct Resizing {
  // Fails if the attributes do not fit x.
  explicit Resizing(Call call);

  bool is_pool;
  Dims shape;  // of the result
  int count = 0;
  std::array<ResizedAxis, kMaxRank> axes;  // those that change, in x's order
};

}  // namespace tops
