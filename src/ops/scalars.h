// The values of scalar operands, and the types that they take beside tensors.
#pragma once

#include "base/call.h"

namespace tops::ops {

// Where an integer or bool scalar lies against the range of an integer or bool type.
enum class Range { Below, Inside, Above };
Range place_in(const tops_operand& scalar, tops_dtype dtype);

// The value of an integer or bool scalar, for a message.
std::string integer_text(const tops_operand& scalar);

// The type of arithmetic between a scalar and tensors of `dtype`: theirs, unless the scalar is of a higher
// kind.
tops_dtype promote_scalar(const tops_operand& scalar, tops_dtype dtype);

// The type in which a scalar is compared with a tensor of `dtype`: rounded beside a float, else its true
// value.
tops_dtype compared_as(const tops_operand& scalar, tops_dtype dtype);

}  // namespace tops::ops
