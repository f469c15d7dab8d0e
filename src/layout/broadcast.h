// NumPy's broadcasting.
#pragma once

#include "base/call.h"

namespace tops {

// Widens `shape` to cover `other` too. False if the two do not broadcast, and `shape` is then unchanged.
bool broadcast_with(Dims& shape, const Dims& other);

bool broadcasts_to(const Dims& shape, const Dims& target);

// The strides of `x` seen at `rank` axes: 0 along those that it lacks or has only one element on.
Dims broadcast_strides(const tops_operand& x, int rank);

// Strides with no gaps, whose axes are in the order of `model`'s in memory. An axis on which the model has
// one element, or is broadcast, keeps its place.
Dims dense_strides_like(const Dims& shape, const tops_operand& model);

// `x` seen at a shape to which it broadcasts.
View broadcast_view(const tops_operand& x, const Dims& shape);

// Writes to `to` the sum of `from` over the axes along which `to` would be broadcast to it, in `to`'s type.
void sum_to(Call call, const tops_operand& from, const tops_operand& to);

}  // namespace tops
