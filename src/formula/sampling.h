// Random integers, and random choices by weight. Every step is in integers, or is one that all targets round
// alike, so that they all choose the same. Needs random.h.
#pragma once

namespace tops {
namespace formula {

// A position's words of parts 0 to 3, in that order, as a fraction of 128 bits in [0, 1).
struct Fraction {
  uint64_t high, low;
};

inline uint64_t joined_words(uint32_t high, uint32_t low) { return uint64_t(high) << 32 | low; }

inline uint64_t high_product(uint64_t a, uint64_t b) {
  const uint64_t first = (a >> 32) * uint32_t(b) + (uint64_t(uint32_t(a)) * uint32_t(b) >> 32);
  const uint64_t second = uint32_t(a) * (b >> 32) + uint32_t(first);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

// floor(u (greatest + 1)). Each result's chance is within 2^-128 of its share.
inline uint64_t integer_up_to(uint64_t greatest, Fraction u) {
  const uint64_t count = greatest + 1;
  const uint64_t rest = u.high * count;
  return count == 0 ? u.high
                    : high_product(u.high, count) + (rest + high_product(u.low, count) < rest ? 1 : 0);
}

// A weight as a whole number of tickets. The greatest of its row gets from 2^bits up to twice that.
template <class V> V tickets(V weight, V greatest, V bits) {
  return floor(scale2(at_least(weight, V(0)), bits - exponent(greatest)));
}

// The class that holds a ticket. `totals` are the running sums of the classes' tickets.
template <class Pointer> int64_t holder_of(int64_t ticket, Pointer totals, int64_t classes) {
  int64_t first = 0;
  for (int64_t left = classes; left > 1; left -= left / 2)
    first += totals[first + left / 2 - 1] <= ticket ? left / 2 : 0;
  return first;
}

// Drawing without replacement is a race, in which a class takes -log(u) / weight (Efraimidis and Spirakis,
// 2006).
struct Race {
  static Float64 uniform(uint64_t bits) { return Float64(int64_t(bits >> 11 | 1)) * 1.11022302e-16f; }

  // Beyond the rank of any weight above 0.
  static int64_t limit() { return int64_t(1) << 52; }

  // A whole number that rises with weight / -log(u), in float64. That logarithm is 2 atanh(s) by its series,
  // times 45045 / 2 so that the coefficients are whole, and with no fma.
  template <class V> static V rank(V weight, V u) {
    const NearOne<V> parts = near_one(u);
    const V s = parts.excess / (2 + parts.excess);
    const V z = s * s;
    const V series =
        45045 + z * (15015 + z * (9009 + z * (6435 + z * (5005 + z * (4095 + z * (3465 + z * 3003))))));
    const V speed = mantissa(weight) / -(parts.power * (ln_2<V>() * 22522.5f) + s * series);
    const V rank = floor(((exponent(weight) + exponent(speed)) + mantissa(speed)) * 1.09951163e12f);
    return select(weight == 0, V(Float64(-limit())),
                  select(weight > 0 && isfinite(weight), rank, V(Float64(limit()))));
  }
};

}  // namespace formula
}  // namespace tops
