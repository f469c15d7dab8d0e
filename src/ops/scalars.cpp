#include "ops/scalars.h"

#include <cmath>

#include "ops/formulas.h"
#include "ops/ops.h"

namespace tops::ops {
namespace {

template <class Visit> void visit_type(tops_dtype dtype, Visit visit) {
#define TOPS_VISIT(code, T) \
  if (dtype == (code)) return visit(T());
  TOPS_ELEMENT_TYPES(TOPS_VISIT)
#undef TOPS_VISIT
}

template <class To> To value_as(const tops_operand& scalar) {
  To result{};
  visit_type(scalar.dtype, [&](auto element) {
    std::memcpy(&element, address_of(scalar), sizeof(element));
    result = formula::Cast<To>::from(formula::value_of(element), std::is_integral_v<To>);
  });
  return result;
}

std::string integer_text(const tops_operand& scalar) {
  return is_signed(scalar.dtype) ? concat(value_as<int64_t>(scalar)) : concat(value_as<uint64_t>(scalar));
}

// The type of arithmetic between a scalar and tensors of `dtype`: theirs, unless the scalar is of a higher
// kind.
tops_dtype promote_scalar(const tops_operand& scalar, tops_dtype dtype) {
  if (is_complex(scalar.dtype)) return complex_type(dtype);
  if (is_float(scalar.dtype) && !is_inexact(dtype)) return TOPS_FLOAT32;
  if (is_integer(scalar.dtype) && dtype == TOPS_BOOL) return TOPS_INT64;
  return dtype;
}

}  // namespace

uint64_t convert_scalar(const tops_operand& scalar, tops_dtype dtype) {
  uint64_t bytes = 0;
  visit_type(dtype, [&](auto element) {
    element = value_as<decltype(element)>(scalar);
    std::memcpy(&bytes, &element, sizeof(element));
  });
  return bytes;
}

Range locate_in_range(const tops_operand& scalar, tops_dtype dtype) {
  const uint64_t highest = ~uint64_t{0} >> (64 - traits(dtype).digits);
  const int64_t lowest = is_signed(dtype) ? static_cast<int64_t>(~highest) : 0;
  if (value_as<int64_t>(scalar) < lowest) return Range::Below;
  return value_as<uint64_t>(scalar) > highest ? Range::Above : Range::Inside;
}

tops_dtype promote_operands(std::span<const tops_operand* const> operands,
                            FunctionRef<std::string(int)> name_of) {
  const bool all_scalars =
      std::ranges::all_of(operands, [](auto* x) { return x == nullptr || is_scalar(*x); });
  const auto leads = [&](const tops_operand* x) { return x != nullptr && (all_scalars || !is_scalar(*x)); };
  const bool any_inexact =
      std::ranges::any_of(operands, [&](auto* x) { return leads(x) && is_inexact(x->dtype); });
  tops_dtype dtype = TOPS_BOOL;
  for (int n = 0; n < std::ssize(operands); ++n) {
    if (!leads(operands[n]) || is_inexact(operands[n]->dtype) != any_inexact) continue;
    const tops_dtype promoted = promote(dtype, operands[n]->dtype);
    if (promoted == TOPS_DTYPE_NONE) {
      fail(TOPS_ERROR_TYPE, name_of(n), " is ", dtype_name(operands[n]->dtype), " beside ", dtype_name(dtype),
           ", and no integer type holds both; cast one of them");
    }
    dtype = promoted;
  }
  for (const tops_operand* x : operands) {
    if (x != nullptr && !leads(x)) dtype = promote_scalar(*x, dtype);
  }
  return dtype;
}

void type_scalar(Call call, int slot, const char* name, tops_dtype dtype, Range harmless) {
  const tops_operand& x = *call.input(slot);
  if (is_complex(dtype)) return call.set_scalar_type(slot, dtype);
  if (is_complex(x.dtype)) fail(TOPS_ERROR_TYPE, name, " is complex, but must be ", dtype_name(dtype));
  if (is_float(x.dtype) && !is_float(dtype))
    fail(TOPS_ERROR_TYPE, name, " is a float, but must be ", dtype_name(dtype));
  const Range range = is_float(dtype) ? Range::Inside : locate_in_range(x, dtype);
  if (range != Range::Inside && range != harmless) {
    fail(TOPS_ERROR_ARGUMENT, name, " is the scalar ", integer_text(x), ", which does not fit ",
         dtype_name(dtype));
  }
  call.set_scalar_type(slot, dtype);
}

void type_fill_value(Call call, int slot, const char* name, tops_dtype dtype) {
  if (!is_float(call.input(slot)->dtype) || is_inexact(dtype)) return type_scalar(call, slot, name, dtype);
  const auto value = value_as<double>(*call.input(slot));
  const double end = std::ldexp(1.0, traits(dtype).digits);
  if (value != std::trunc(value))
    fail(TOPS_ERROR_TYPE, name, " is the float ", value, ", but must be ", dtype_name(dtype));
  if (value >= end || value < (is_signed(dtype) ? -end : 0))
    fail(TOPS_ERROR_ARGUMENT, name, " is the scalar ", value, ", which does not fit ", dtype_name(dtype));
  call.set_scalar_type(slot, dtype);
}

tops_dtype compared_as(const tops_operand& scalar, tops_dtype dtype) {
  if (is_complex(scalar.dtype)) return is_inexact(dtype) ? complex_type(dtype) : scalar.dtype;
  if (is_inexact(dtype)) return dtype;
  return !is_float(scalar.dtype) && locate_in_range(scalar, dtype) == Range::Inside ? dtype : scalar.dtype;
}

tops_dtype measured_as(const tops_operand& scalar, tops_dtype dtype) {
  if (!is_float(dtype) || dtype == compute_float(dtype)) return compared_as(scalar, dtype);
  const float rounded = dtype == TOPS_FLOAT16 ? formula::value_of(value_as<formula::Float16>(scalar))
                                              : formula::value_of(value_as<formula::BFloat16>(scalar));
  return rounded == value_as<float>(scalar) ? dtype : TOPS_FLOAT32;
}

}  // namespace tops::ops
