// Exponentials and logarithms. Needs extended.h and coefficients.h.
#pragma once

namespace tops {
namespace formula {

// (1 + excess) * 2^power, where 1 + excess is within a factor of sqrt(2) of 1.
template <class V> struct NearOne {
  V excess;
  V power;
};

// Multiplies before it scales, so that a result in range loses nothing. The factor must be finite.
template <class V> V times(NearOne<V> x, V factor) { return scale2(fma(factor, x.excess, factor), x.power); }
template <class V> V plain(NearOne<V> x) { return scale2(1 + x.excess, x.power); }

// ---- Exponentials

// Well beyond where exp leaves the range.
template <class V> V exp_limit() { return V::kBits == 32 ? 160 : 1000; }

// x - power ln(2), by Cody-Waite range reduction: ln(2) is split so that the first product is exact.
template <class V> V reduced_by_ln_2(V x, V power) {
  return fma(power, -short_ln_2_low<V>(), fma(power, -short_ln_2<V>(), x));
}

template <class V> V small_expm1(V x) { return fma(x * x, exp_series(x, Width<V::kBits>()), x); }

// For |x| up to the limit.
template <class V> NearOne<V> bounded_exp(V x) {
  const V power = rint(x * log2_e<V>());
  return {small_expm1(reduced_by_ln_2(x, power)), power};
}

// An error of one ULP in x becomes about |x| ULPs in exp(x), so an x that was itself computed comes with
// extra digits.
template <class V> NearOne<V> bounded_exp(Wide<V> x) {
  const V power = rint(x.high * log2_e<V>());
  return {small_expm1(reduced_by_ln_2(x.high, power) + x.low), power};
}

template <class V> V within_exp_limit(V x) { return at_most(at_least(x, -exp_limit<V>()), exp_limit<V>()); }

template <class V> NearOne<V> split_exp(V x) { return bounded_exp(within_exp_limit(x)); }

template <class V> NearOne<V> split_exp(Wide<V> x) {
  return bounded_exp(Wide<V>{within_exp_limit(x.high), select(abs(x.high) < exp_limit<V>(), x.low, V(0))});
}

template <class V> V exp(V x) { return plain(split_exp(x)); }

// For |x| up to 80.
template <class V> V bounded_expm1(V x) {
  const NearOne<V> e = bounded_exp(x);
  const V scale = two_to(e.power);
  return fma(scale, e.excess, scale - 1);
}

template <class V> V expm1(V x) {
  // Half of the scale is in range whenever the result is.
  const NearOne<V> e = bounded_exp(at_most(at_least(x, V(-40)), V(V::kBits == 32 ? 89 : 710)));
  const V scale = two_to(e.power - 1);
  return select(abs(x) < V::epsilon() * 0.25f, x, 2 * fma(scale, e.excess, scale - 0.5f));
}

// 2^x, rounded once from a value that is within a fifth of the last place. Its fraction is near 1.
template <class V> Scaled<V> split_exp2(Wide<V> x) {
  const V limit = exp_limit<V>() * 2;
  const V high = at_most(at_least(x.high, -limit), limit);
  const V power = rint(high);
  const Wide<V> rest = two_sum(high - power, select(abs(x.high) < limit, x.low, V(0)));
  const Wide<V> r = times(rest, Wide<V>{ln_2<V>(), ln_2_low<V>()});
  const Wide<V> start = fast_two_sum(V(1), r.high);
  const V curve = r.high * r.high * exp_series(r.high, Width<V::kBits>());
  return {start.high + (curve + fma(r.low, start.high, start.low)), power};
}

// ---- Logarithms

// For finite x > 0.
template <class V> NearOne<V> near_one(V x) {
  const V m = mantissa(x);
  const auto high = m > 1.41421356f;
  return {select(high, m * 0.5f, m) - 1, select(high, exponent(x) + 1, exponent(x))};
}

// log(1 + f) for an excess f. It is 2 atanh(s) with s = f / (2 + f), and 2 s = f - s f.
template <class V> V small_log1p(V f) {
  const V s = f / (2 + f);
  const V z = s * s;
  return fma(s, fma(z, fma(z, atanh_series(z, Width<V::kBits>()), two_thirds<V>()), -f), f);
}

// For finite x > 0, with a dozen digits to spare.
template <class V> Wide<V> wide_log2(V x) {
  const NearOne<V> parts = near_one(x);
  const V f = parts.excess;
  const Wide<V> divisor = fast_two_sum(V(2), f);
  const V quotient = f / divisor.high;
  const Wide<V> s = {quotient,
                     fma(-quotient, divisor.low, exact_fma(-quotient, divisor.high, f)) / divisor.high};
  const Wide<V> z = times(s, s);
  const V tail = fma(z.high, atanh_series(z.high, Width<V::kBits>()), two_thirds_low<V>());
  const Wide<V> curve = times(times(s, z), fast_two_sum(two_thirds<V>(), tail));
  const Wide<V> natural = plus(Wide<V>{2 * s.high, 2 * s.low}, curve);
  return plus(Wide<V>{parts.power, V(0)}, times(natural, Wide<V>{log2_e<V>(), log2_e_low<V>()}));
}

// `value` where x is finite and above 0, and elsewhere what any logarithm of x is.
template <class V> V log_or_limit(V x, V value) {
  const V limit = select(x == 0, V::lowest(), select(x < 0, not_a_number<V>(), x));
  return select(x > 0 && x < V::highest(), value, limit);
}

template <class V> V log(V x) {
  const NearOne<V> parts = near_one(x);
  return log_or_limit(x, fma(parts.power, ln_2<V>(), small_log1p(parts.excess)));
}

template <class V> V log1p(V x) {
  const V sum = 1 + x;
  const NearOne<V> parts = near_one(sum);
  // The rounding error of 1 + x is added back, unless x is small enough to be used as the excess itself.
  const auto is_small = parts.power == 0;
  const V lost = select(is_small, V(0), (x - (sum - 1)) / sum);
  const V value = fma(parts.power, ln_2<V>(), small_log1p(select(is_small, x, parts.excess)) + lost);
  return select(abs(x) < V::epsilon() * 0.25f, x, log_or_limit(sum, value));
}

// x log(y), which is 0 where x is.
template <class V> V xlogy(V x, V y) { return select(x == 0 && !isnan(y), V(0), x * log(y)); }

}  // namespace formula
}  // namespace tops
