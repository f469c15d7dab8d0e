// This folder holds the pools, upsample, resize, grid_sample, roi_align and nms. docs/internals/network.md
// and docs/internals/vision.md describe the methods.
//
//   resample.cpp            the kernels of the pools and upsample, which decline what they would do slowly
//   resize.cpp              those of resize and adaptive_average_pool
//   axis.h                  the taps of each result along one axis
//   tiles.h                 channels-last tiles of an image in any layout
//   loops.h                 what the inner loops share
//   steps.h                 the loop that folds lists of taps
//   separable.cpp           the maxima and the weighted sums, with a channel in each lane
//   bands.cpp               the same sums, with a row in each lane
//   nearest.cpp             results that are copies of single pixels
//   global_pool.cpp         the mean of each channel
//   max_pool_backward.cpp   max_pool's gradient
//   max_pool_planes.cpp     the same, and its indices, a channel at a time
//   points.h                reading and adding to an image at points that the data gives
//   grid_sample.cpp, roi_align.cpp, nms.cpp
//
// For example, the mean of each window:
//
//   separable(call, {axes, Images(x), Images(out), TOPS_FLOAT32}, Fold::kMean);
#pragma once

#include "backends/cpu/resample/steps.h"
#include "backends/cpu/resample/tiles.h"

namespace tops::cpu::resample {

struct Problem {
  Axes axes;
  Images source;    // x, or the output's gradient
  Images result;    // the output, or x's gradient
  tops_dtype type;  // float32 or float64, in which it computes
};

void separable(Call call, Problem problem, Fold fold);

// `separable` hands these the problems that suit them. They give the bits that it would.
bool suits_bands(const Problem& problem, Fold fold);
void fold_bands(Call call, const Problem& problem, Fold fold);
bool suits_copies(const Problem& problem);
void copy_nearest(Call call, const Problem& problem);

void global_pool(Call call, const tops_operand& x, const Images& result, tops_dtype type);

void max_pool_backward(Call call, Problem problem, Images x);
void max_pool_by_planes(Call call, const Windows& windows);

}  // namespace tops::cpu::resample
