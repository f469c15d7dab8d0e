#include "ops/scalars.h"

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

}  // namespace

uint64_t convert_scalar(const tops_operand& scalar, tops_dtype dtype) {
  uint64_t bytes = 0;
  visit_type(dtype, [&](auto element) {
    element = value_as<decltype(element)>(scalar);
    std::memcpy(&bytes, &element, sizeof(element));
  });
  return bytes;
}

Range place_in(const tops_operand& scalar, tops_dtype dtype) {
  const uint64_t highest = ~uint64_t{0} >> (64 - facts(dtype).digits);
  const int64_t lowest = is_signed(dtype) ? static_cast<int64_t>(~highest) : 0;
  if (value_as<int64_t>(scalar) < lowest) return Range::Below;
  return value_as<uint64_t>(scalar) > highest ? Range::Above : Range::Inside;
}

std::string integer_text(const tops_operand& scalar) {
  return is_signed(scalar.dtype) ? concat(value_as<int64_t>(scalar)) : concat(value_as<uint64_t>(scalar));
}

tops_dtype promote_scalar(const tops_operand& scalar, tops_dtype dtype) {
  if (is_float(scalar.dtype) && !is_float(dtype)) return TOPS_FLOAT32;
  if (is_integer(scalar.dtype) && dtype == TOPS_BOOL) return TOPS_INT64;
  return dtype;
}

tops_dtype compared_as(const tops_operand& scalar, tops_dtype dtype) {
  if (is_float(dtype)) return dtype;
  return !is_float(scalar.dtype) && place_in(scalar, dtype) == Range::Inside ? dtype : scalar.dtype;
}

}  // namespace tops::ops
