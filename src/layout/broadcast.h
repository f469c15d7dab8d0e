// NumPy's broadcasting.
#pragma once

#include <tensorops/plugin.h>

#include "base/dims.h"

namespace tops {

// Widens `shape` to cover `other` too. False if the two do not broadcast, and `shape` is then unchanged.
bool broadcast_with(Dims& shape, const Dims& other);

bool broadcasts_to(const Dims& shape, const Dims& target);

// The strides of `x` seen at `rank` axes: 0 along those that it lacks or has only one element on.
Dims broadcast_strides(const tops_operand& x, int rank);

}  // namespace tops
