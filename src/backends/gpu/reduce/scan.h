// Plans the launches of a running sum or product.
#pragma once

#include "backends/gpu/variants.h"

namespace tops::gpu {

// `out` has the shape of `x`, and may be exactly `x`.
void scan_lines(Call call, const tops_operand& out, const tops_operand& x, int axis, bool multiplies = false);

}  // namespace tops::gpu
