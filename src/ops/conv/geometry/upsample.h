// The input coordinate at which each result of upsample is sampled.
#pragma once

#include "base/call.h"

namespace tops {

// The choices of `mode`, in order.
enum class UpsampleMode { kNearest, kNearestExact, kLinear };

inline UpsampleMode upsample_mode(Call call) { return static_cast<UpsampleMode>(call.attr("mode").integer); }

// Result i lies at input coordinate (start + step * i) / unit, clamped to the axis.
struct Sampling {
  int64_t start;
  int64_t step;
  int64_t unit;
};

inline Sampling sampling_of(Call call, int64_t from, int64_t to) {
  const UpsampleMode mode = upsample_mode(call);
  if (call.flag("align_corners")) return {0, from - 1, std::max<int64_t>(to - 1, 1)};
  if (mode == UpsampleMode::kNearest) return {0, from, to};
  return {mode == UpsampleMode::kLinear ? from - to : from, 2 * from, 2 * to};
}

}  // namespace tops
