// Small pieces that many formulas use.
#pragma once

namespace tops {
namespace formula {

template <class V> struct Pair { V x, y; };

// The mask of a target that has one lane.
inline bool any(bool mask) { return mask; }

template <class V> V sign(V x) { return select(x > 0, V(1), select(x < 0, V(-1), x + 0)); }
template <class V> auto signbit(V x) { return copysign(V(1), x) < 0; }
template <class V> auto is_whole(V x) { return rint(x) == x; }
// Neither zero, an infinity nor NaN.
template <class V> auto is_regular(V x) { return x != 0 && isfinite(x); }

template <class V> V not_a_number() { return as_float(uint32_t(0x7fc00000)); }

// A float64 is written as its bits, since Metal has no literal for one.
inline float number(float x) { return x; }
inline Float64 number(uint64_t bits) { return as_float(bits); }

// A constant, given as a float32 and as the bits of a float64. The width of V's lanes chooses.
template <class V> V by_width(float narrow, uint64_t wide) {
  return V::kBits == 32 ? V(narrow) : V(number(wide));
}

// c0 + c1 x + c2 x^2 + ...
template <class V, class C> V horner(V /*x*/, C c0) { return number(c0); }
template <class V, class C, class... Rest> V horner(V x, C c0, C c1, Rest... rest) {
  return fma(horner(x, c1, rest...), x, V(number(c0)));
}

template <class V, class... C> V in_pairs(V x, C... last) { return horner(x, last...); }
template <class V, class C, class... Rest> V in_pairs(V x, C c0, C c1, C c2, Rest... rest) {
  return fma(in_pairs(x, c2, rest...), x * x, horner(x, c0, c1));
}

// The same polynomial by second-order Horner: the chain of dependent steps is half as long, and the error is
// a little greater.
template <class V, class C, class... Rest> V paired_horner(V x, C c0, Rest... rest) {
  return fma(in_pairs(x, rest...), x, V(number(c0)));
}

}  // namespace formula
}  // namespace tops
