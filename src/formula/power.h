// Fast powers of numbers that are not negative, for the metrics. Their error grows with p, unlike that of the
// op `pow`. A plain exp2(p log2 x) would lose as many digits as p log2 x has before its point, so the whole
// part of that product is kept apart. Needs exponential.h.
#pragma once

namespace tops {
namespace formula {

// log2(x) as `whole + fraction`, with |fraction| <= 1/2.
template <class V> struct Logarithm {
  V whole;
  V fraction;
};

template <class V> Logarithm<V> split_log2(V x) {
  const NearOne<V> parts = near_one(x);
  return {parts.power, small_log1p(parts.excess) * log2_e<V>()};
}

// The leading bits of p, by Veltkamp's split: few enough that their product with an exponent is exact.
template <class V> V leading_bits(V p) {
  const V split = p * 4097;
  return split - (split - p);
}

template <class V> V exp2_of_sum(V exact, V small) {
  const V whole = rint(exact + small);
  return plain(Scaled<V>{1 + small_expm1(((exact - whole) + small) * ln_2<V>()), whole});
}

// x^p. For x of 0, infinity or NaN it returns x, which is right for p > 0.
template <class V> V power(V x, V p) {
  const Logarithm<V> log = split_log2(x);
  const V high = leading_bits(p);
  const V value = exp2_of_sum(high * log.whole, fma(p - high, log.whole, p * log.fraction));
  return select(x > 0 && isfinite(x), value, x);
}

// x^(1/p), without the error of rounding 1/p.
template <class V> V root(V x, V p) {
  const Logarithm<V> log = split_log2(x);
  const V high = leading_bits(p);
  const V quotient = rint(log.whole / p);
  const V remainder = (log.whole - quotient * high) - quotient * (p - high);
  return select(x > 0 && isfinite(x), exp2_of_sum(quotient, (remainder + log.fraction) / p), x);
}

}  // namespace formula
}  // namespace tops
