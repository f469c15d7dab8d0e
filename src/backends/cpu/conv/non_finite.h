// Recomputes the results of a convolution that are not finite.
//
// A partial sum can overflow, and some kernels multiply the padding as zeros, which gives NaN beside an
// infinity. Either leaves a result that is not finite, so only those are summed again, from their own terms
// alone.
#pragma once

#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

// This takes no scratch and runs no op, so a graph's plan need not know whether it will be called.
void repair(Call call, const ConvProduct& product);

// For a result that may well be finite. This first sums it, which is fast, and repairs it only if the sum is
// not finite.
void check_and_repair(Call call, const ConvProduct& product);

}  // namespace tops::cpu::conv
