// What a vendor's attention needs of the GPU kernels.
#pragma once

#include "backends/gpu/conv/non_finite.h"

namespace tops::gpu {

// Works out all the results of the call's pass again, if anything was found.
void repair_attention(Call call, const NonFiniteFlags& non_finite);

}  // namespace tops::gpu
