// The tails of the normal distribution. Needs exponential.h.
#pragma once

namespace tops {
namespace formula {

// Where they have become 0. Their series hold up to here.
template <class V> V erfc_end() { return V::kBits == 32 ? 10.1f : 27.3f; }
template <class V> V normal_end() { return V::kBits == 32 ? 14.5f : 38.7f; }

// For a from 0 to the end.
template <class V> struct NormalTail {
  NearOne<V> bell;  // exp(-a^2 / 2)
  V u;
  V series;

  // The mass above a, and a times it, are `bell` times these. The first has a small error only beside 1.
  V rough_mass() const { return fma(u * 0.5f, fma(-u, series, series) - 1, V(0.5f)); }
  V moment() const { return fma(u * u, series, u); }
};

template <class V> NormalTail<V> normal_tail(V a) {
  const V u = a / (2 + a);
  return {bounded_exp(two_product(a, a * -0.5f)), u, normal_series(u, Width<V::kBits>())};
}

template <class V> V erf(V x) {
  const V a = at_most(abs(x), V(V::kBits == 32 ? 4 : 6));
  return copysign(bounded_expm1(fma(-a, erf_series(a, Width<V::kBits>()), -a)), x);
}

// Its derivative.
template <class V> V erf_slope(V x) {
  const V a = at_most(abs(x), erfc_end<V>() + 1);
  return times(bounded_exp(two_product(a, -a)), two_over_root_pi<V>());
}

template <class V> V erfc(V x) {
  const V a = at_most(abs(x), erfc_end<V>());
  const V u = a / (2 + a);
  // One step of Newton's makes up for the roundings of the numerator, the divisor and the quotient.
  const Wide<V> divisor = two_sum(V(1), a + a);
  const V excess = u * erfc_series(u, Width<V::kBits>());
  const V inverse = 1 / divisor.high;
  const V rough = fma(excess, inverse, inverse);
  const V residue = fma(-rough, divisor.low, exact_fma(-rough, divisor.high, V(1)) + excess);
  const V tail = times(bounded_exp(two_product(a, -a)), fma(residue, inverse, rough));
  return select(x < 0, 2 - tail, tail);
}

}  // namespace formula
}  // namespace tops
