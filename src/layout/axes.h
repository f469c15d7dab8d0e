// Sets of axes, and the shapes that reducing over them leaves.
#pragma once

#include <tensorops/tensorops.h>

#include <cstdint>

#include "base/dims.h"

namespace tops {

// Bit i stands for axis i.
using AxisSet = uint32_t;

constexpr bool contains(AxisSet axes, int axis) { return ((axes >> axis) & 1) != 0; }
constexpr AxisSet all_axes(int rank) { return (AxisSet{1} << rank) - 1; }

// Resolves a negative axis, and fails if it is out of range.
int resolve_axis(int64_t axis, const Dims& shape);

// The axes that a list attribute names; all of them if `list` is null. Fails on a repeated axis.
AxisSet resolve_axes(const tops_attr* list, const Dims& shape);

Dims list_of(AxisSet axes);

// The entries of `dims` that are in `axes`.
Dims pick(const Dims& dims, AxisSet axes);

Dims reduced_shape(const Dims& shape, AxisSet axes, bool keepdims);

// The strides that spread a reduction's result back over the shape it came from: 0 along `axes`.
Dims spread_strides(const Dims& strides, AxisSet axes, int rank);

}  // namespace tops
