// Sets of axes, and the shapes that reducing over them leaves.
#pragma once

#include <cstdint>

#include "base/call.h"

namespace tops {

// Bit i stands for axis i.
using AxisSet = uint32_t;

constexpr bool contains(AxisSet axes, int axis) { return ((axes >> axis) & 1) != 0; }
constexpr AxisSet all_axes(int rank) { return (AxisSet{1} << rank) - 1; }

// Resolves a negative axis, and fails if it is out of range.
int resolve_axis(int64_t axis, const Dims& shape);

// The axes that a list attribute names; all of them if `list` is null. Fails on a repeated axis.
AxisSet resolve_axes(const tops_attr* list, const Dims& shape);

// The call's `axis` attribute on its first input. It may be omitted where there is only one.
int axis_of(Call call);

// The axes of its first input that a reduction takes, by its `axis` or `axes` attribute; by default, all.
AxisSet reduced_axes(Call call);

Dims list_of(AxisSet axes);

// The entries of `dims` that are in `axes`.
Dims pick(const Dims& dims, AxisSet axes);

Dims reduced_shape(const Dims& shape, AxisSet axes, bool keepdims);

// The strides that broadcast a reduction's result back to the shape that it came from: 0 along `axes`.
Dims unreduced_strides(const Dims& strides, AxisSet axes, int rank);

// A reduction's result, with or without the reduced axes, broadcast back to `shape`.
View broadcast_reduced(const tops_operand& reduced, AxisSet axes, const Dims& shape);

}  // namespace tops
