// Elementwise division with a whole quotient. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

template <class V> auto signs_differ(V x, V y) { return (x < 0 && y > 0) || (x > 0 && y < 0); }

// The remainder of x over y. It is exact, and has the sign of x, or that of y if `floors`.
template <class V> V remainder_of(V x, V y, bool floors, Real) {
  const auto divides = isfinite(x) && y != 0 && abs(x) >= abs(y);
  const Scaled<V> top = scaled(select(divides, abs(x), V(1)));
  const Scaled<V> unit = scaled(select(divides, abs(y), V(1)));
  // Long division, with as many bits at a time as keep a rounded quotient within 1 of the true one.
  V rest = top.fraction;
  V bits = top.power - unit.power;
  do {
    const V step = at_most(bits, V(V::kBits == 32 ? 20 : 49));
    const V shifted = rest * two_to(step);
    rest = exact_fma(-trunc(shifted / unit.fraction), unit.fraction, shifted);
    rest = select(rest < 0, rest + unit.fraction, rest);
    bits = bits - step;
  } while (any(bits > 0));
  V other = select(isfinite(x) && abs(x) < abs(y), x, not_a_number<V>());
  if (floors) {
    // Before it is scaled, or a target that flushes subnormals could lose the rest.
    rest = select(rest != 0 && signs_differ(x, y), unit.fraction - rest, rest);
    other = select(signs_differ(x, y), other + y, other);
  }
  return copysign(select(divides, scale2(rest, unit.power), other), floors ? y : x);
}

// The whole part of the true quotient. `rest` is nonzero if the division leaves a remainder.
template <class V> struct Quotient {
  V whole;
  V rest;
};

template <class V> Quotient<V> truncated_quotient(V x, V y, Real) {
  const V rounded = trunc(abs(x / y));
  if (!any(rounded == abs(x / y))) return {copysign(rounded, x / y), V(1)};
  const Scaled<V> unit = scaled(abs(y));
  // The quotient may have been rounded up to a whole number. Large ones have no fraction to lose.
  const auto is_checked = rounded >= 1 && rounded <= 2 / V::epsilon();
  const V rest = exact_fma(-rounded, unit.fraction, scale2(abs(x), -unit.power));
  return {copysign(select(is_checked && rest < 0, rounded - 1, rounded), x / y),
          select(is_checked, rest, select(rounded == 0 && isfinite(y), x, V(0)))};
}

// The processor would trap on a divisor of 0, and on the lowest integer over -1.
template <class V> Quotient<V> truncated_quotient(V x, V y, Integer) {
  // NOLINTNEXTLINE(misc-redundant-expression): an unsigned y equals -1 when it is the highest
  const auto negates = y < 0 && y == -1;
  const V whole = select(negates, -x, x / select(y == 0 || negates, V(1), y));
  return {select(y == 0, V(0), whole), select(y == 0, V(0), x - whole * y)};
}

template <class V> V remainder_of(V x, V y, bool floors, Integer) {
  const V rest = truncated_quotient(x, y, Integer()).rest;
  if (!floors) return rest;
  return select(signs_differ(rest, y), rest + y, rest);
}

struct TruncateDivide {
  template <class V> static V forward(V x, V y) { return truncated_quotient(x, y, typename V::Kind()).whole; }
};

struct FloorDivide {
  template <class V> static V forward(V x, V y) {
    const Quotient<V> quotient = truncated_quotient(x, y, typename V::Kind());
    return select(quotient.rest != 0 && signs_differ(x, y), quotient.whole - 1, quotient.whole);
  }
};

struct Fmod {
  template <class V> static V forward(V x, V y) { return remainder_of(x, y, false, typename V::Kind()); }
  template <class V> static V backward(V g) { return g; }
  template <class V> static V backward_second(V g, V x, V y) {
    return select(y == 0 || isinf(x), not_a_number<V>(), -g * TruncateDivide::forward(x, y));
  }
};

struct Remainder {
  template <class V> static V forward(V x, V y) { return remainder_of(x, y, true, typename V::Kind()); }
  template <class V> static V backward(V g) { return g; }
  template <class V> static V backward_second(V g, V x, V y) {
    return select(y == 0 || isinf(x), not_a_number<V>(), -g * FloorDivide::forward(x, y));
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_DIVISION_OPS(OP) \
  OP(FloorDivide, "floor_divide", Typing::Number, x_and_y(kZero, kZero), ulps(1), \
     "The floor of the true quotient x / y. An integer over 0 gives 0, and a finite float over an infinity " \
     "gives a zero.") \
  OP(TruncateDivide, "truncate_divide", Typing::Number, x_and_y(kZero, kZero), ulps(1), \
     "The true quotient x / y without its fraction. An integer over 0 gives 0.") \
  OP(Remainder, "remainder", Typing::Number, x_and_y(kReadsNothing, kReadsBoth), ulps(0.5, 3), \
     "What floor_divide leaves, with the sign of y: Python's %. An integer over 0 gives 0.") \
  OP(Fmod, "fmod", Typing::Number, x_and_y(kReadsNothing, kReadsBoth), ulps(0, 3), \
     "What truncate_divide leaves, with the sign of x: C's % and fmod. An integer over 0 gives 0.")
// clang-format on
