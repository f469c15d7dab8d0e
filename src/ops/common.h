// Pieces of inference and of decompositions that several families share.
#pragma once

#include "base/attr_spec.h"
#include "base/call.h"

namespace tops::ops {

// Fails unless the attribute is 0 or more. NaN is not.
void check_non_negative(const tops_attr& attr);

// Widens `shape`, which is that of the operands in `before`, to cover `x`.
void broadcast_or_fail(Dims& shape, const char* before, const tops_operand& x, const char* name);

// The type that a `dtype` attribute names, or `otherwise`.
tops_dtype dtype_attr_or(Call call, tops_dtype otherwise);

void fill(Call call, const tops_operand& to, double value);

// The backward of a step function.
void zero_gradients(Call call);

inline constexpr AttrSpec kAllAxes =
    open_attr("axes", TOPS_ATTR_INTS, "The axes to reduce. Omitted: all. An empty list: none.");
inline constexpr AttrSpec kKeepdims =
    flag("keepdims", "Whether the reduced axes stay, with one element each.");

// What the bound of an op that adds terms is taken at.
inline constexpr const char* kAtTerms = "At the sum of the magnitudes of the terms.";
inline constexpr const char* kAtBroadcastTerms =
    "A gradient that is summed over broadcast axes has the error of `sum` on top.";

}  // namespace tops::ops
