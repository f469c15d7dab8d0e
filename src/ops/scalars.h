// The values of scalar operands, and the types that they take beside tensors.
#pragma once

#include "base/call.h"
#include "base/function_ref.h"

namespace tops::ops {

// Where an integer or bool scalar lies against the range of an integer or bool type.
enum class Range { Below, Inside, Above };
Range locate_in_range(const tops_operand& scalar, tops_dtype dtype);

// The type of arithmetic between some operands; null ones are skipped. Beside a tensor, a scalar matters only
// if it is of a higher kind (bool < integer < float).
tops_dtype promote_operands(std::span<const tops_operand* const> operands,
                            FunctionRef<std::string(int)> name_of);

// Beside a 16-bit float a scalar keeps the digits and the range of float32, and only the result is rounded.
constexpr tops_dtype scalar_type_in_arithmetic(tops_dtype result) {
  return is_float(result) ? compute_float(result) : result;
}

// Has a scalar input converted to `dtype`. Fails if that is an integer type which does not hold it, unless it
// lies on the `harmless` side.
void type_scalar(Call call, int slot, const char* name, tops_dtype dtype, Range harmless = Range::Inside);

// The same for a value that fills elements. For an integer type it may be a float that is a whole number.
void type_fill_value(Call call, int slot, const char* name, tops_dtype dtype);

// The type in which a scalar is compared with a tensor of `dtype`: rounded beside a float, else its true
// value.
tops_dtype compared_as(const tops_operand& scalar, tops_dtype dtype);

// The type in which a scalar is subtracted from or multiplied with a tensor of `dtype`, for a result of
// another type. It is the tensor's if that loses nothing, since kernels are fastest on one type.
tops_dtype measured_as(const tops_operand& scalar, tops_dtype dtype);

}  // namespace tops::ops
