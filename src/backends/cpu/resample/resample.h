// This folder holds max_pool, average_pool and upsample, forward and backward. docs/internals/network.md
// describes the method.
//
//   resample.cpp            the kernels, which read the call and decline what they would do slowly
//   axis.h                  the taps of each result along one axis
//   tiles.h                 channels-last tiles of an image in any layout
//   loops.h                 what the inner loops share
//   separable.cpp           the maxima and the weighted sums
//   max_pool_backward.cpp   max_pool's gradient
//   max_pool_planes.cpp     the same, a channel at a time
//
// For example, the mean of each window:
//
//   separable(call, {axes, Images(x), Images(out), TOPS_FLOAT32}, Fold::kMean);
#pragma once

#include "backends/cpu/resample/tiles.h"

namespace tops::cpu::resample {

struct Problem {
  Axes axes;
  Images source;    // x, or the output's gradient
  Images result;    // the output, or x's gradient
  tops_dtype type;  // float32 or float64, in which it computes
};

enum class Fold {
  kMax,      // which copies a lone tap exactly
  kMean,     // a weighted sum that lies between its least and greatest source
  kGradient  // that sum's transpose
};

void separable(Call call, Problem problem, Fold fold);
void max_pool_backward(Call call, Problem problem, Images x);
void max_pool_backward_by_planes(Call call, const Windows& windows);

}  // namespace tops::cpu::resample
