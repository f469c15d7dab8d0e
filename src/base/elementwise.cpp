#include "base/elementwise.h"

#include <algorithm>

namespace tops {
namespace {

using Operands = std::span<const tops_operand* const>;

template <class Test> bool any_type(Operands operands, Test test) {
  return std::ranges::any_of(operands, [&](const tops_operand* x) { return x != nullptr && test(x->dtype); });
}

bool any_float64(Operands operands) {
  return any_type(operands, [](tops_dtype dtype) { return dtype == TOPS_FLOAT64; });
}

bool any_integer_of(Operands operands, int size) {
  return any_type(operands,
                  [size](tops_dtype dtype) { return is_integer(dtype) && dtype_size(dtype) >= size; });
}

tops_dtype arithmetic_type(Operands operands, tops_dtype result) {
  if (!is_float(result) || !any_type(operands, [result](tops_dtype dtype) { return dtype != result; })) {
    return result;
  }
  const bool wide = any_float64(operands) || (!any_type(operands, is_float) && any_integer_of(operands, 4));
  return wide ? TOPS_FLOAT64 : compute_float(result);
}

tops_dtype comparison_type(Operands operands) {
  const tops_dtype common = exact_common(operands[0]->dtype, operands[1]->dtype);
  if (common == TOPS_DTYPE_NONE) return kExactType;
  if (common == TOPS_BOOL) return TOPS_UINT8;
  return is_compiled(common) ? common : TOPS_INT64;
}

tops_dtype measuring_type(Operands operands, tops_dtype result) {
  if (any_integer_of(operands, 8)) return kExactType;
  if (any_type(operands, [](tops_dtype dtype) { return !is_float(dtype); })) return TOPS_FLOAT64;
  return arithmetic_type(operands, is_float(result) ? result : operands[0]->dtype);
}

}  // namespace

tops_dtype working_type(Typing typing, Operands operands, tops_dtype result) {
  switch (typing) {
    case Typing::Number:
    case Typing::Float:
    case Typing::Bits:
      return arithmetic_type(operands, result);
    case Typing::Maths:
    case Typing::Loss:
      return any_type(operands, is_float) ? arithmetic_type(operands, result) : result;
    case Typing::Select:
      if (result == TOPS_BOOL) return TOPS_UINT8;
      // A choice among 16-bit floats need not widen them for its condition's sake.
      if (!any_type(operands, [result](tops_dtype dtype) { return dtype != result && dtype != TOPS_BOOL; }))
        return result;
      return arithmetic_type(operands, result);
    case Typing::Classify:
      return is_float(operands[0]->dtype) ? operands[0]->dtype : TOPS_FLOAT32;
    case Typing::Compare:
      return comparison_type(operands);
    case Typing::Logical:
      return TOPS_BOOL;
    default:
      return measuring_type(operands, result);
  }
}

}  // namespace tops
