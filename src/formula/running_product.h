// The gradient of cumulative_prod. The gradient of x[i] is the product of the elements before it, times
// slope[i] = g[i] + owed[i]. `owed` is what the later outputs contribute: x[i + 1] slope[i + 1]. Nothing is
// divided, so zeros need no care, and only the result can leave the range. Needs extended.h.
#pragma once

namespace tops {
namespace formula {

template <class V> struct RunningProduct {
  using Number = Scaled<V>;

  // Some neighbouring elements: their product, and the sum of their running products times their gradients.
  struct Piece {
    Number product;
    Number owed;
  };

  static Number one() { return {V(1), V(0)}; }
  static Number zero() { return {V(0), V(0)}; }

  // Of fractions from 1 to 2 in size.
  static Number product(Number a, Number b) {
    const Number both = times(a, b);
    const auto carries = abs(both.fraction) >= 2;
    return {select(carries, both.fraction * 0.5f, both.fraction), both.power + select(carries, V(1), V(0))};
  }

  static Number sum(Number a, Number b) {
    const V power =
        select(a.fraction == 0, b.power, select(b.fraction == 0, a.power, maximum(a.power, b.power)));
    return normalised(Number{
        plain(Number{a.fraction, a.power - power}) + plain(Number{b.fraction, b.power - power}), power});
  }

  // An element's gradient, and `owed` for the element before it.
  struct Step {
    V gradient;
    Number owed;
  };
  static Step step_back(Number before, V x, V g, Number owed) {
    const Number slope = sum(scaled(g), owed);
    return {plain(times(before, slope)), times(scaled(x), slope)};
  }

  static Number normalised(Number x) {
    const Number own = scaled(x.fraction);
    return {own.fraction, own.power + x.power};
  }
};

}  // namespace formula
}  // namespace tops
