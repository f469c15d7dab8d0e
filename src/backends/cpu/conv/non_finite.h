// The fast kernels multiply padding and discarded windows as zeros, and a partial sum can overflow. Either
// leaves a result that is not finite, so only those are summed again, from their own terms alone.
#pragma once

#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

// It takes no scratch and runs no op, so a plan need not know whether it will be called.
void repair(Call call, const ConvProduct& product);

// For a result of which nothing is known. This looks first, at the speed of a reduction.
void check_and_repair(Call call, const ConvProduct& product);

}  // namespace tops::cpu::conv
