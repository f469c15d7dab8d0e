// This folder launches convolution, pooling, resampling and nms. This header declares what a vendor's
// convolution needs of these kernels.
//
//   conv.cpp       conv and conv_transpose, as implicit GEMMs
//   resample.cpp   max_pool, average_pool and upsample
//   resize.cpp     resize and adaptive_average_pool
//   points.cpp     grid_sample and roi_align
//   nms.cpp        nms
//   non_finite.h   the search for infinities and NaNs in a vendor's results, and why it is needed
//
// After cuDNN has computed a product, its caller searches the result and repairs it:
//
//   const gpu::NonFiniteFlags non_finite = gpu::find_non_finite(call_, {out.operand()});
//   gpu::repair(call_, product_, non_finite);
#pragma once

#include "backends/gpu/conv/non_finite.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::gpu {

// Sums each result that is not finite again, from its own terms alone.
void repair(Call call, const ConvProduct& product, const NonFiniteFlags& non_finite);

}  // namespace tops::gpu
