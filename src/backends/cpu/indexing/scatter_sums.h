// The sums of a scatter_add of floats.
#pragma once

#include "base/call.h"

namespace tops::cpu {

// Adds the values, which broadcast to `shape`, to the elements of `out` at indices that have been checked.
// Each element's terms are added in the order of the indices, with digits to spare, and the sum is rounded
// once.
void add_floats_at(Call call, const tops_operand& out, const tops_operand& indices,
                   const tops_operand& values, const Dims& shape, int axis);

}  // namespace tops::cpu
