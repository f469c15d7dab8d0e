// A number as a rounded float and its remainder. With float64 that holds every value of every element type,
// so formulas written for V compare 64-bit integers with floats, or with the other signedness, by their true
// values.
#pragma once

namespace tops {
namespace formula {

template <class V> struct Exact {
  V rounded;
  V rest;

  Exact() = default;
  Exact(V nearest, V remainder) : rounded(nearest), rest(remainder) {}
  template <class Number> Exact(Number x) : rounded(x), rest(0) {}  // NOLINT(google-explicit-constructor)

  friend auto operator==(Exact a, Exact b) { return a.rounded == b.rounded && a.rest == b.rest; }
  friend auto operator<(Exact a, Exact b) {
    return a.rounded < b.rounded || (a.rounded == b.rounded && a.rest < b.rest);
  }
  friend auto operator!=(Exact a, Exact b) { return !(a == b); }
  friend auto operator<=(Exact a, Exact b) { return a < b || a == b; }
  friend auto operator>(Exact a, Exact b) { return b < a; }
  friend auto operator>=(Exact a, Exact b) { return b <= a; }

  // Arithmetic is only as precise as V, but a difference does not cancel.
  friend Exact operator-(Exact a, Exact b) { return (a.rounded - b.rounded) + (a.rest - b.rest); }
  friend Exact operator+(Exact a, Exact b) { return a.rounded + b.rounded; }
  friend Exact operator*(Exact a, Exact b) { return a.rounded * b.rounded; }
  friend Exact operator/(Exact a, Exact b) { return a.rounded / b.rounded; }

  friend Exact abs(Exact x) { return Exact(abs(x.rounded), select(x.rounded < 0, -x.rest, x.rest)); }
  friend auto isnan(Exact x) { return isnan(x.rounded); }
  friend auto isinf(Exact x) { return isinf(x.rounded); }
  friend auto isfinite(Exact x) { return isfinite(x.rounded); }
};

template <class Mask, class V> Exact<V> select(Mask mask, Exact<V> a, Exact<V> b) {
  return Exact<V>(select(mask, a.rounded, b.rounded), select(mask, a.rest, b.rest));
}

}  // namespace formula
}  // namespace tops
