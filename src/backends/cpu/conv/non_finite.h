// Recomputes the results of a convolution that are not finite.
//
// A partial sum can overflow, and the weight's gradient multiplies the padding as zeros, which gives NaN
// beside an infinity. Either leaves a result that is not finite, so only those are summed again, from their
// own terms alone.
#pragma once

#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

// This takes no scratch and runs no op, so a graph's plan need not know whether it will be called.
void repair(Call call, const ConvProduct& product);

}  // namespace tops::cpu::conv
