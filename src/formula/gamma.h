// The logarithm of the gamma function, and its first two derivatives. Needs exponential.h and
// special_coefficients.h.
//
// The first two have three ranges. Below 1/2 the pole at 0 is taken out, and from 4 the series are
// Stirling's. In between, the roots are factors, so that the relative error stays small beside them. What is
// left there is a polynomial in log(x), which is further from the poles than x is. A negative x is reflected
// to 1 - x.
#pragma once

namespace tops {
namespace formula {

// log(x) - shift for finite x > 0. The shift is a multiple of 1/2, and is taken off before anything rounds.
template <class V> V shifted_log(V x, V shift) {
  const NearOne<V> parts = near_one(x);
  return fma(parts.power, short_ln_2<V>(), -shift) +
         fma(parts.power, short_ln_2_low<V>(), small_log1p(parts.excess));
}

// lgamma(1 + x), for x from 0 to 1/2.
template <class V> V small_log_factorial(V x) { return x * log_factorial_series(x, Width<V::kBits>()); }

// What Stirling's formula lacks of lgamma(x), for x from 4.
template <class V> V stirling_correction(V x) {
  const V inverse = 1 / x;
  return inverse * stirling_series(inverse * inverse, Width<V::kBits>());
}

// For finite x > 0.
template <class V> V positive_lgamma(V x) {
  const auto is_small = x < 0.5f;
  const auto is_large = x >= 4;
  const V u = shifted_log(x, select(is_small, V(0), select(is_large, V(1), V(0.5f))));
  const V t = select(x < 1.5f, x - 1, 2 - x);
  V value = exact_fma(t, t, -t) * log_gamma_series(u, Width<V::kBits>());
  if (any(is_small)) value = select(is_small, small_log_factorial(x) - u, value);
  if (!any(is_large)) return value;
  return select(is_large, fma(x, u, fma(u, V(-0.5f), stirling_constant<V>() + stirling_correction(x))),
                value);
}

template <class V> V lgamma(V x) {
  const auto is_negative = x < 0;
  const V y = select(is_negative, 1 - x, x);
  V value = positive_lgamma(y);
  if (any(is_negative)) {
    const V r = abs(x - rint(x));
    const V sine = fma(r * (r * r), sin_pi_series(r * r, Width<V::kBits>()), r);
    // The rounding error of y, times a rough slope.
    const V lost = ((1 - y) - x) * (exponent(y) * ln_2<V>());
    value =
        select(is_negative, select(r == 0, V::highest(), (-shifted_log(sine, V(0)) - lost) - value), value);
  }
  return select(is_regular(x), value, select(isnan(x), x, V::highest()));
}

// For finite x > 0.
template <class V> V positive_digamma(V x) {
  const auto is_small = x < 0.5f;
  const auto is_large = x >= 4;
  const V u = shifted_log(x, select(is_large, V(0), V(0.5f)));
  const V ratio = digamma_series(u, Width<V::kBits>());
  const Wide<V> t = two_sum(x, -digamma_root<V>());
  const V middle = fma(t.high, ratio, (t.low - digamma_root_low<V>()) * ratio);
  if (!any(is_small || is_large)) return middle;
  const V inverse = 1 / x;
  const V rest = fma(inverse, large_digamma_series(inverse * inverse, Width<V::kBits>()), V(-0.5f));
  return select(is_small, small_digamma_series(x, Width<V::kBits>()) - inverse,
                select(is_large, fma(inverse, rest, u), middle));
}

template <class V> V digamma(V x) {
  const auto is_negative = x < 0;
  V value = positive_digamma(select(is_negative, 1 - x, x));
  if (any(is_negative)) {
    const V r = x - rint(x);
    const V reflected = fma(-r, cot_pi_series(r * r, Width<V::kBits>()), value) - 1 / r;
    value = select(is_negative, select(r == 0, not_a_number<V>(), reflected), value);
  }
  return select(x == 0, copysign(V::highest(), -x), select(x == V::highest() || isnan(x), x, value));
}

template <class V> V trigamma(V x) {
  const auto is_negative = x < 0;
  const V w = 1 / (1 + abs(x));
  const V next = fma(w * w, trigamma_series(w, Width<V::kBits>()), w);  // at 1 + |x|
  const V r = select(is_negative, x - rint(x), x);
  const V inverse = 1 / r;
  if (!any(is_negative)) return fma(inverse, inverse, next);
  return fma(inverse, inverse, select(is_negative, csc_pi_series(r * r, Width<V::kBits>()) - next, next));
}

}  // namespace formula
}  // namespace tops
