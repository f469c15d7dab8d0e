// Counter-based random numbers: each depends only on a seed, a counter and its position in the stream. Needs
// circular.h and exponential.h.
//
// The words are those of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with the seed as its key. Word
// number `part` of position p is output p % 4 for this input of 128 bits, from the lowest: p / 4 (62 bits),
// the counter's bits 62 and 63, `part` (2 bits), the counter's bits 32 to 61, and its bits 0 to 31. So no two
// streams of one seed share an input.
#pragma once

namespace tops {
namespace formula {

template <class U> struct Words { U at[4]; };

// `wide_product(a, b)` gives the high and the low word of a product.
inline Pair<uint32_t> wide_product(uint32_t a, uint32_t b) {
  return {uint32_t(uint64_t(a) * b >> 32), a * b};
}

template <class U> Words<U> philox(Words<U> counter, uint64_t seed) {
  uint32_t low_key = uint32_t(seed);
  uint32_t high_key = uint32_t(seed >> 32);
  for (int round = 0; round < 10; ++round, low_key += 0x9e3779b9u, high_key += 0xbb67ae85u) {
    const Pair<U> first = wide_product(counter.at[0], 0xd2511f53u);
    const Pair<U> second = wide_product(counter.at[2], 0xcd9e8d57u);
    counter =
        Words<U>{{second.x ^ counter.at[1] ^ low_key, second.y, first.x ^ counter.at[3] ^ high_key, first.y}};
  }
  return counter;
}

// The words of four neighbouring positions. `low` and `high` are the halves of p / 4.
template <class U> Words<U> stream_words(uint64_t seed, uint64_t counter, U low, U high, uint32_t part) {
  const uint32_t upper = uint32_t(counter >> 32);
  return philox(Words<U>{{low, high | U(upper & 0xc0000000u), U(part | upper << 2), U(uint32_t(counter))}},
                seed);
}

// In [0, 1), from the leading bits of one word, or of two for a float64. These are the words of parts n and
// n + 2, where n counts the numbers that one element takes.
inline float unit_number(uint32_t first, uint32_t /*second*/, Width<32>) {
  return float(int32_t(first >> 8)) * 5.96046448e-8f;
}
inline Float64 unit_number(uint32_t first, uint32_t second, Width<64>) {
  return Float64(int64_t((uint64_t(first) << 32 | second) >> 11)) * 1.11022302e-16f;
}

// The distributions. Each makes an element from `kDraws` uniform numbers in [0, 1) and three parameters.

struct Uniform {
  enum { kDraws = 1 };
  // `top` is the last value below `high` that the result's type holds. Halves keep the width in range.
  template <class V> static V draw(V u, V /*v*/, V low, V high, V top) {
    const V half_way = u * (high * 0.5f - low * 0.5f);
    return at_least(at_most(2 * (low * 0.5f + half_way), top), low);
  }
};

// The Box-Muller transform.
struct Normal {
  enum { kDraws = 2 };
  template <class V> static V draw(V u, V v, V mean, V deviation, V /*unused*/) {
    const V quarters = rint(4 * v);
    const V cos = cos_and_sin((4 * v - quarters) * half_pi<V>(), quarters).x;
    return fma(sqrt(-2 * log(1 - u)) * cos, deviation, mean);
  }
};

// Whether dropout keeps an element.
struct Kept {
  enum { kDraws = 1 };
  template <class V> static auto draw(V u, V /*v*/, V p, V /*unused*/, V /*unused*/) { return u >= p; }
};

template <class V> V dropout(V x, V kept, V scale) { return select(kept != 0, x * scale, V(0)); }

}  // namespace formula
}  // namespace tops
