// Floats with more digits (Wide, a double-word number), and floats with more range (Scaled). Needs basics.h.
#pragma once

namespace tops {
namespace formula {

// high + low, where low is of the order of the last place of high.
template <class V> struct Wide {
  V high;
  V low;
};

// Knuth's TwoSum: the rounded sum, and its exact rounding error.
template <class V> Wide<V> two_sum(V a, V b) {
  const V sum = a + b;
  const V of_b = sum - a;
  return {sum, (a - (sum - of_b)) + (b - of_b)};
}

// Dekker's FastTwoSum: the same in fewer steps, for |larger| >= |smaller| or a `larger` of 0.
template <class V> Wide<V> fast_two_sum(V larger, V smaller) {
  const V sum = larger + smaller;
  return {sum, smaller - (sum - larger)};
}

// The rounded product, and its exact rounding error.
template <class V> Wide<V> two_product(V a, V b) { return {a * b, exact_fma(a, b, -(a * b))}; }

template <class V> Wide<V> negated(Wide<V> x) { return {-x.high, -x.low}; }

template <class V> Wide<V> plus(Wide<V> a, Wide<V> b) {
  const Wide<V> sum = two_sum(a.high, b.high);
  return fast_two_sum(sum.high, sum.low + (a.low + b.low));
}

template <class V> Wide<V> times(Wide<V> a, V b) {
  const Wide<V> product = two_product(a.high, b);
  return {product.high, fma(a.low, b, product.low)};
}

template <class V> Wide<V> times(Wide<V> a, Wide<V> b) {
  const Wide<V> product = times(a, b.high);
  return {product.high, fma(a.high, b.low, product.low)};
}

// fraction * 2^power, so that a chain of products leaves the range only if its result does. Zeros, infinities
// and NaN are their own fractions.
template <class V> struct Scaled {
  V fraction;
  V power;
};

template <class V> Scaled<V> scaled(V x) {
  return {select(is_regular(x), copysign(mantissa(abs(x)), x), x),
          select(is_regular(x), exponent(abs(x)), V(0))};
}

// Back to an ordinary float, which may overflow or underflow.
template <class V> V plain(Scaled<V> x) {
  const V limit = V::kBits == 32 ? 252 : 2044;
  return scale2(x.fraction, at_most(at_least(x.power, -limit), limit));
}

template <class V> Scaled<V> times(Scaled<V> a, Scaled<V> b) {
  return {a.fraction * b.fraction, a.power + b.power};
}

template <class V> Scaled<V> over(Scaled<V> a, Scaled<V> b) {
  return {a.fraction / b.fraction, a.power - b.power};
}

// x^2 + y^2, with an even power.
template <class V> Scaled<V> sum_of_squares(V x, V y) {
  const V power = scaled(maximum(abs(x), abs(y))).power;
  const V a = scale2(x, -power);
  const V b = scale2(y, -power);
  return {fma(a, a, b * b), power + power};
}

template <class V> Scaled<V> square_root(Scaled<V> even) { return {sqrt(even.fraction), even.power * 0.5f}; }

}  // namespace formula
}  // namespace tops
