// Division with a whole quotient. A Real holds any integer, and fmod is exact.
#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

bool is_integer_over_zero(At a) { return a.y == 0 && is_integer(a.typing.result); }

Real truncated_remainder(At a) { return is_integer_over_zero(a) ? 0 : std::fmod(a.x, a.y); }

Real truncated(At a) {
  if (is_integer_over_zero(a)) return 0;
  if (!std::isfinite(a.x / a.y) || std::isinf(a.y)) return a.x / a.y;
  return std::copysign(std::rint((a.x - truncated_remainder(a)) / a.y), a.x / a.y);
}

bool rounds_down(At a) { return sign(truncated_remainder(a)) * sign(a.y) < 0; }

Real floored(At a) { return rounds_down(a) && std::isfinite(a.y) ? truncated(a) - 1 : truncated(a); }

Real floored_remainder(At a) {
  return std::copysign(truncated_remainder(a) + (rounds_down(a) ? a.y : 0), a.y);
}

// The gradient of x is given neither operand, so it cannot tell where the remainder is undefined.
Derivatives remainder_derivatives(At a, Real quotient) {
  return {1, std::isnan(truncated_remainder(a)) ? kNan : -quotient};
}

}  // namespace

void add_division(References& references) {
  // clang-format off
  add_formulas(references, {
      {.op = "truncate_divide", .rule = arithmetic, .value = truncated, .derivatives = flat, .domain = {0.1L, 9}},
      {.op = "floor_divide", .rule = arithmetic, .value = floored, .derivatives = flat, .domain = {0.1L, 9}},
      {.op = "fmod", .rule = arithmetic, .value = truncated_remainder,
       .derivatives = [](At a) { return remainder_derivatives(a, truncated(a)); }, .domain = {0.1L, 9}},
      {.op = "remainder", .rule = arithmetic, .value = floored_remainder,
       .derivatives = [](At a) { return remainder_derivatives(a, floored(a)); }, .domain = {0.1L, 9}},
  });
  // clang-format on
}

}  // namespace tops::conformance
