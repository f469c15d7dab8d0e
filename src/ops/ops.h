// What src/dispatch takes from the built-in ops. To add an op, start at schema.h.
#pragma once

#include <tensorops/plugin.h>

#include <cstdint>
#include <vector>

#include "base/call.h"

namespace tops::ops {

// Every built-in op, in the order of the reference pages. The definitions point at constant data.
std::vector<tops_op_def> builtin_ops();

// Whether this is the inference of the ops whose `data` is an ElementwiseSpec.
bool is_elementwise(tops_call_fn inference);

// A scalar's value as `dtype`, in the first bytes of the result. Rounds once; integers saturate.
uint64_t convert_scalar(const tops_operand& scalar, tops_dtype dtype);

}  // namespace tops::ops
