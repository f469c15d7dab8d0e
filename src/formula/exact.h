// A number as a rounded float and its remainder. With float64 that holds every value of every element type,
// so formulas written for V compare 64-bit integers with floats, or with the other signedness, by their true
// values. Needs cast.h.
#pragma once

namespace tops {
namespace formula {

template <class V> struct Exact {
  V rounded;
  V rest;

  Exact() = default;
  Exact(V nearest, V remainder) : rounded(nearest), rest(remainder) {}
  template <class Number> Exact(Number x) : rounded(x), rest(0) {}  // NOLINT(google-explicit-constructor)
};

template <class V> auto operator==(Exact<V> a, Exact<V> b) {
  return a.rounded == b.rounded && a.rest == b.rest;
}
template <class V> auto operator<(Exact<V> a, Exact<V> b) {
  return a.rounded < b.rounded || (a.rounded == b.rounded && a.rest < b.rest);
}
template <class V> auto operator!=(Exact<V> a, Exact<V> b) { return !(a == b); }
template <class V> auto operator<=(Exact<V> a, Exact<V> b) { return a < b || a == b; }
template <class V> auto operator>(Exact<V> a, Exact<V> b) { return b < a; }
template <class V> auto operator>=(Exact<V> a, Exact<V> b) { return b <= a; }

// Arithmetic is only as precise as V, but a difference does not cancel.
template <class V> Exact<V> operator-(Exact<V> a, Exact<V> b) {
  return (a.rounded - b.rounded) + (a.rest - b.rest);
}
template <class V> Exact<V> operator+(Exact<V> a, Exact<V> b) { return a.rounded + b.rounded; }
template <class V> Exact<V> operator*(Exact<V> a, Exact<V> b) { return a.rounded * b.rounded; }
template <class V> Exact<V> operator/(Exact<V> a, Exact<V> b) { return a.rounded / b.rounded; }

// Lets either operand of a class template's operator be anything that converts to that class.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TOPS_WITH_NUMBERS(Class, op)                                                                   \
  template <class T, class Number> auto operator op(Class<T> a, Number b) { return a op Class<T>(b); } \
  template <class T, class Number> auto operator op(Number a, Class<T> b) { return Class<T>(a) op b; }
// NOLINTEND(bugprone-macro-parentheses)
TOPS_WITH_NUMBERS(Exact, ==)
TOPS_WITH_NUMBERS(Exact, !=)
TOPS_WITH_NUMBERS(Exact, <)
TOPS_WITH_NUMBERS(Exact, <=)
TOPS_WITH_NUMBERS(Exact, >)
TOPS_WITH_NUMBERS(Exact, >=)
TOPS_WITH_NUMBERS(Exact, +)
TOPS_WITH_NUMBERS(Exact, -)
TOPS_WITH_NUMBERS(Exact, *)
TOPS_WITH_NUMBERS(Exact, /)

template <class V> Exact<V> abs(Exact<V> x) {
  return Exact<V>(abs(x.rounded), select(x.rounded < 0, -x.rest, x.rest));
}
template <class V> auto isnan(Exact<V> x) { return isnan(x.rounded); }
template <class V> auto isinf(Exact<V> x) { return isinf(x.rounded); }
template <class V> auto isfinite(Exact<V> x) { return isfinite(x.rounded); }

template <class Mask, class V> Exact<V> select(Mask mask, Exact<V> a, Exact<V> b) {
  return Exact<V>(select(mask, a.rounded, b.rounded), select(mask, a.rest, b.rest));
}

using ExactNumber = Exact<Float64>;

template <class Number> ExactNumber to_exact(Number x, Real) { return {Float64(x), 0}; }
template <class Number> ExactNumber to_exact(Number x, Integer) {
  if (sizeof(Number) < 8) return {Float64(x), 0};
  const Float64 low = Float64(uint32_t(x));
  const Float64 high = Float64(x >> (4 * sizeof(Number))) * 4294967296.0f;
  const Float64 rounded = high + low;
  return {rounded, low - (rounded - high)};
}
template <class Number> ExactNumber to_exact(Number x) {
  return to_exact(x, typename Limits<Number>::Kind());
}

template <class To> To from_exact(ExactNumber x) {
  // Only a 64-bit integer leaves a remainder. Its rounded part can be just out of range, so half is added
  // twice.
  if (x.rest == 0) return Cast<To>::from(x.rounded, false);
  const uint64_t halved = uint64_t(Cast<int64_t>::from(x.rounded / 2, false));
  const uint64_t bits = (x.rounded < 18446744073709551616.0f ? 2 * halved : 0) + uint64_t(int64_t(x.rest));
  return x.rounded < 0 ? Cast<To>::from(int64_t(bits), false) : Cast<To>::from(bits, false);
}

}  // namespace formula
}  // namespace tops
