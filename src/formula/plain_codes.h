// The plain integer formats of quantize and dequantize, whose scales and zero points are operands.
#pragma once

namespace tops {
namespace formula {

template <class V> V plain_weight(V code, V scale, V zero_point) { return (code - zero_point) * scale; }

// Ties go to an even quotient, as in ONNX, so only the zero point's fraction is added before rounding.
template <class V> V plain_code(V x, V scale, V zero_point, V low, V high) {
  const V quotient = x / scale;
  const V whole = floor(zero_point);
  const V code = rint(select(isnan(quotient), V(0), quotient) + (zero_point - whole)) + whole;
  return at_most(at_least(select(isnan(code), V(0), code), low), high);
}

}  // namespace formula
}  // namespace tops
