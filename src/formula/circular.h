// Sines, cosines and arctangents. Needs coefficients.h.
#pragma once

namespace tops {
namespace formula {

// Payne-Hanek range reduction: a large angle as a count of quarter turns and a remainder, from as many bits
// of 2 / pi as its exponent calls for. It works on one plain number, finite and at least 1.
struct PayneHanek {
  bool gives_count;  // else the rest

  template <class T> T operator()(T x) const {
    const uint64_t bits = as_bits(Float64(x));
    const uint64_t digits = (bits << 12 >> 12) | uint64_t(1) << 52;
    // Earlier bits of 2 / pi give only whole turns.
    const int32_t first = int32_t(bits >> 52) - 1075 + 62;
    // The low 192 bits of the product; two of them are before the point.
    uint32_t product[6] = {};
    for (int32_t part = 0; part < 2; ++part) {
      uint64_t carry = 0;
      for (int32_t n = part; n < 6; ++n) {
        carry += uint64_t(uint32_t(digits >> 32 * part)) * window(first + 32 * (5 - n + part)) + product[n];
        product[n] = uint32_t(carry);
        carry >>= 32;
      }
    }
    if (gives_count) return T((product[5] + (1u << 29)) >> 30);
    const uint64_t middle = uint64_t(product[3]) << 32 | product[2];
    return T(in_radians((uint64_t(product[5]) << 32 | product[4]) << 2 | middle >> 62, middle << 2));
  }

  static uint32_t window(int32_t first) {
    const uint64_t two = uint64_t(two_over_pi_word(first / 32)) << 32 | two_over_pi_word(first / 32 + 1);
    return uint32_t(two >> (32 - first % 32));
  }

  // Of a signed 128-bit fraction of a quarter turn. No float lies within 2^-62 of a whole one.
  static Float64 in_radians(uint64_t high, uint64_t low) {
    const uint64_t flip = 0 - (high >> 63);
    high ^= flip;
    low ^= flip;
    uint64_t field = 1023 - 62;
    for (int32_t n = 0; n < 64 && high >> 63 == 0; ++n, --field, low <<= 1) high = high << 1 | low >> 63;
    const uint64_t upper = 0x6487ed51;  // pi / 2 in units of 2^-62
    const uint64_t lower = 0x10b4611a;
    const uint64_t rest =
        (high >> 32) * upper + ((high >> 32) * lower >> 32) + (uint32_t(high) * upper >> 32);
    return Float64(rest) * as_float(flip << 63 | field << 52);
  }
};

// The cosine and sine of an angle, from those of what is left of it after 0 to 3 quarter turns.
template <class V> Pair<V> add_quarters(Pair<V> rest, V quarters) {
  const auto odd = quarters == 1 || quarters == 3;
  const V cos = select(odd, -rest.y, rest.x);
  const V sin = select(odd, rest.x, rest.y);
  return {select(quarters >= 2, -cos, cos), select(quarters >= 2, -sin, sin)};
}

// For up to an eighth of a turn either way, and then any whole number of quarters.
template <class V> Pair<V> cos_and_sin(V rest, V quarters) {
  const V z = rest * rest;
  const Pair<V> near = {fma(z, cos_series(z, Width<V::kBits>()), V(1)),
                        fma(rest * z, sin_series(z, Width<V::kBits>()), rest)};
  return add_quarters(near, fma(floor(quarters * 0.25f), V(-4), quarters));
}

template <class V> Pair<V> cos_and_sin(V x) {
  const V angle = abs(x);
  V quarters = rint(angle * two_over_pi<V>());
  // The second step's rounding error is carried into the third.
  const V first = exact_fma(-quarters, half_pi<V>(), angle);
  const Wide<V> step = two_product(-quarters, half_pi_low<V>());
  const Wide<V> second = two_sum(first, step.high);
  V rest = second.high + fma(-quarters, half_pi_lowest<V>(), second.low + step.low);
  const auto is_large = angle > (V::kBits == 32 ? 1e5f : 1e12f) && angle < V::highest();
  if (any(is_large)) {
    const V large = select(is_large, angle, V(1));
    quarters = select(is_large, each_lane(PayneHanek{true}, large), quarters);
    rest = select(is_large, each_lane(PayneHanek{false}, large), rest);
  }
  const Pair<V> both = cos_and_sin(rest, quarters);
  return {both.x, both.y * copysign(V(1), x)};
}

// quarters * pi / 2 - angle.
template <class V> V quarters_less(int quarters, V angle) {
  return (half_pi<V>() * quarters - angle) + half_pi_low<V>() * quarters;
}

// asin(a) for a from 0 to 1/2. Above that, asin(sqrt((1 - a) / 2)), which is half of acos(a).
template <class V> V folded_asin(V a) {
  const V z = select(a > 0.5f, (1 - a) * 0.5f, a * a);
  const V s = select(a > 0.5f, sqrt(z), a);
  return fma(s * z, asin_series(z, Width<V::kBits>()), s);
}

// The angle of a point in the first quadrant, but for the origin and the point with two infinities.
template <class V> V first_quadrant_angle(V rise, V run) {
  const auto is_steep = rise > run;
  const V slope = select(is_steep, run, rise) / select(is_steep, rise, run);
  const V angle = fma(slope * (slope * slope), atan_series(slope * slope, Width<V::kBits>()), slope);
  return select(is_steep, quarters_less(1, angle), angle);
}

}  // namespace formula
}  // namespace tops
