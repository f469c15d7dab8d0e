// What a vendor's convolution needs of the GPU kernels.
#pragma once

#include "backends/gpu/conv/non_finite.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::gpu {

// Sums each result that is not finite again, from its own terms alone.
void repair(Call call, const ConvProduct& product, const NonFiniteFlags& non_finite);

}  // namespace tops::gpu
