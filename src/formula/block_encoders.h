// How weights become the blocks that blocks.h decodes.
//
// encode_block<Format>(e) reads a block's weights and writes its bytes through an E, whose lanes may hold one
// block or many. The bytes start as zeros.
//
//   E::V                             float32
//   e.x(i)                           Weight i
//   e.to_float16(v)                  v rounded to a float16
//   e.put_float16(at, v)             Writes that at byte `at`, which is even
//   e.put(at, bit, v, from, bits)    Writes `bits` bits of v's whole part, from bit `from` of its two's
//                                    complement on, to byte `at`, from `bit` on
#pragma once

namespace tops {
namespace formula {

// An E for a block that may hold a weight beyond the format's range, or a NaN. The weights of such a block
// read as zeros, and its float16 fields are written as NaN.
template <class E> struct GuardedBlock {
  using V = typename E::V;
  E e;
  V largest;  // magnitude
  V limit;

  auto is_valid() const { return largest <= limit; }
  V x(int i) const { return select(is_valid(), e.x(i), V(0)); }
  V to_float16(V v) const { return e.to_float16(v); }
  void put_float16(int at, V v) const { e.put_float16(at, select(is_valid(), v, not_a_number<V>())); }
  void put(int at, int bit, V v, int from, int bits) const { e.put(at, bit, v, from, bits); }
};

// ---- Where the bits of code i go. Each undoes its namesake in blocks.h.

template <class E, class V> void put_split_nibble(E e, int at, int i, V code) {
  e.put(at + (i & 15), 4 * (i >> 4), code, 0, 4);
}
template <class E, class V> void put_bit_pair(E e, int at, int i, V code, int from) {
  e.put(at + 32 * (i >> 7) + (i & 31), 2 * (i >> 5 & 3), code, from, 2);
}
template <class E, class V> void put_paired_nibble(E e, int at, int i, V code) {
  e.put(at + 32 * (i >> 6) + (i & 31), 4 * (i >> 5 & 1), code, 0, 4);
}
// A code of four or five bits, in a block of 32 that has `at` bytes of scale and minimum.
template <class F, class E, class V> void put_short_code(E e, int at, int i, V code) {
  if (F::kCodeBits == 5) e.put(at + (i >> 3), i & 7, code, 4, 1);
  put_split_nibble(e, F::kBytes - 16, i, code);
}
template <class E, class V> void put_six_bit_factor(E e, int is_minimum, int group, V factor) {
  const int at = 4 + 4 * is_minimum + (group & 3);
  if (group < 4) return e.put(at, 0, factor, 0, 6);
  e.put(8 + group, 4 * is_minimum, factor, 0, 4);
  e.put(at, 6, factor, 4, 2);
}

// ---- The formats whose bytes GGUF's own package fixes. A scale that overflows is written as an infinity.
// An encoder's `limit` is the largest magnitude that it takes.

// q8_0: the largest magnitude gets code 127.
struct ByLargest {
  static float limit() { return 1e38f; }
  template <class E> static void encode(E e) {
    using V = typename E::V;
    const V scale = select(e.is_valid(), e.largest, V(0)) / 127;
    const V inverse = inverse_or_zero(scale);
    e.put_float16(0, scale);
    for (int i = 0; i < Q8_0::kElements; ++i) {
      const V code = e.x(i) * inverse;
      // Ties go away from zero. Adding a whole half would round up the float just below it.
      e.put(2 + i, 0, code + copysign(V(0.49999997f), code), 0, 8);
    }
  }
};

// The extreme weight gets code 0, and the scale takes its sign from that.
template <class F> struct ByExtreme {
  static float limit() { return 1e38f; }
  template <class E> static void encode(E e) {
    using V = typename E::V;
    V extreme = e.x(0);
    for (int i = 1; i < F::kElements; ++i) extreme = more_extreme(extreme, e.x(i));
    const V scale = extreme / -float(F::kZero);
    const V inverse = inverse_or_zero(scale);
    e.put_float16(0, scale);
    for (int i = 0; i < F::kElements; ++i)
      put_short_code<F>(e, 2, i, at_most(e.x(i) * inverse + (float(F::kZero) + 0.5f), V(2 * F::kZero - 1)));
  }
};

// The least weight gets the first code, and the greatest the last.
template <class F> struct ByRange {
  static float limit() { return 1e38f; }
  template <class E> static void encode(E e) {
    using V = typename E::V;
    const V last = (1 << F::kCodeBits) - 1;
    V low = e.x(0);
    V high = low;
    for (int i = 1; i < F::kElements; ++i) {
      low = select(e.x(i) < low, e.x(i), low);
      high = select(e.x(i) > high, e.x(i), high);
    }
    const V scale = (high - low) / last;
    const V inverse = inverse_or_zero(scale);
    e.put_float16(0, scale);
    e.put_float16(2, low);
    for (int i = 0; i < F::kElements; ++i)
      put_short_code<F>(e, 4, i, at_most((e.x(i) - low) * inverse + 0.5f, last));
  }
};

// mxfp4 has no NaN, so an invalid block gets the greatest scale and code, whose product is infinite.
struct ByExponent {
  static float limit() { return 3.4028235e38f; }
  template <class E> static void encode(E e) {
    using V = typename E::V;
    const V largest = at_least(select(e.is_valid(), e.largest, V(0)), V::smallest_normal());
    // The floor of a log2 that is rounded to float32, which is one more just below a power of two.
    const V power = floor((exponent(largest) + 1) + (mantissa(largest) * 0.5f - 1) * 1.442695f);
    const V biased = at_most(at_least(power + 125, V(0)), V(252));
    e.put(0, 0, select(e.is_valid(), biased, V(255)), 0, 8);
    for (int i = 0; i < MXFP4::kElements; ++i) {
      const V size = scale2(abs(e.x(i)), 128 - biased);
      // The steps are 1 up to 4, 2 up to 8, and then 4. Ties go towards zero.
      const V coarse = select(size > 10, V(7), select(size > 7, V(6), V(5)));
      const V index = select(size > 5, coarse, at_most(ceil(size - 0.5f), V(4)));
      const V code = select(e.x(i) < 0 && index > 0, index + 8, index);
      put_split_nibble(e, 1, i, select(e.is_valid(), code, V(7)));
    }
  }
};

// ---- The formats whose scales are searched for

struct ByPalette {
  static float limit() { return Float16::largest() * 127; }
  template <class E> static void encode(E e) {
    using V = typename E::V;
    const V scale = palette_scale(e);
    const V inverse = inverse_or_zero(scale);
    e.put_float16(0, scale);
    for (int i = 0; i < IQ4_NL::kElements; ++i)
      put_split_nibble(e, 2, i, PaletteGrid<0, 16>::index(e.x(i) * inverse));
  }
};

// Each has the grid of its `Scales`, the byte at which its units start, and where factors and codes go.
template <class F> struct SuperBlockLayout;

template <> struct SuperBlockLayout<Q2_K> {
  using Scales = WholeGrid<0, 15>;
  enum { kUnitsAt = 80 };
  template <class E, class V> static void put_factors(E e, int group, GroupFactors<V> factors) {
    e.put(group, 0, factors.scale, 0, 4);
    e.put(group, 4, factors.minimum, 0, 4);
  }
  template <class E, class V> static void put_code(E e, int i, V code) { put_bit_pair(e, 16, i, code, 0); }
};

template <> struct SuperBlockLayout<Q3_K> {
  using Scales = WholeGrid<-32, 31>;
  enum { kUnitsAt = Q3_K::kHeadAt };
  template <class E, class V> static void put_factors(E e, int group, GroupFactors<V> factors) {
    e.put(96 + (group & 7), 4 * (group >> 3), factors.scale + 32, 0, 4);
    e.put(104 + (group & 3), 2 * (group >> 2), factors.scale + 32, 4, 2);
  }
  template <class E, class V> static void put_code(E e, int i, V code) {
    put_bit_pair(e, 32, i, code, 0);
    e.put(i & 31, i >> 5, code, 2, 1);
  }
};

template <class F> struct SuperBlockLayout {  // q4_k and q5_k
  using Scales = WholeGrid<0, 63>;
  enum { kUnitsAt = 0 };
  template <class E, class V> static void put_factors(E e, int group, GroupFactors<V> factors) {
    put_six_bit_factor(e, 0, group, factors.scale);
    put_six_bit_factor(e, 1, group, factors.minimum);
  }
  template <class E, class V> static void put_code(E e, int i, V code) {
    if (F::kCodeBits == 5) e.put(16 + (i & 31), i >> 5, code, 4, 1);
    put_paired_nibble(e, F::kBytes - 128, i, code);
  }
};

template <> struct SuperBlockLayout<Q6_K> {
  using Scales = WholeGrid<-128, 127>;
  enum { kUnitsAt = Q6_K::kHeadAt };
  template <class E, class V> static void put_factors(E e, int group, GroupFactors<V> factors) {
    e.put(192 + group, 0, factors.scale, 0, 8);
  }
  template <class E, class V> static void put_code(E e, int i, V code) {
    e.put(64 * (i >> 7) + (i & 63), 4 * (i >> 6 & 1), code, 0, 4);
    put_bit_pair(e, 128, i, code, 4);
  }
};

template <class F> struct BySearch {
  using Layout = SuperBlockLayout<F>;
  using Scales = typename Layout::Scales;

  // The lowest minimum, or the greatest product of a scale and a code.
  static float limit() {
    return Float16::largest() * float(F::kHasMinimum ? int(Scales::kHigh) : -Scales::kLow * F::kZero);
  }

  template <class E> static void encode(E e) {
    using V = typename E::V;
    using Search = SuperBlock<V, F, Scales>;
    Search search;
    search.fit(e);
    e.put_float16(Layout::kUnitsAt, search.scale_unit);
    if (F::kHasMinimum) e.put_float16(Layout::kUnitsAt + 2, search.minimum_unit);
    for (int group = 0; group < Search::kGroups; ++group) {
      const GroupFactors<V> factors = search.factors(e, group);
      Layout::put_factors(e, group, factors);
      const V inverse = inverse_or_zero(factors.scale * search.scale_unit);
      const V depth = factors.minimum * search.minimum_unit;
      for (int i = group * F::kGroup; i < (group + 1) * F::kGroup; ++i)
        Layout::put_code(e, i, Search::Codes::nearest((e.x(i) + depth) * inverse) + int(F::kZero));
    }
  }
};

template <class F> struct EncoderOf { using Type = BySearch<F>; };
template <> struct EncoderOf<Q8_0> { using Type = ByLargest; };
template <> struct EncoderOf<Q4_0> { using Type = ByExtreme<Q4_0>; };
template <> struct EncoderOf<Q5_0> { using Type = ByExtreme<Q5_0>; };
template <> struct EncoderOf<Q4_1> { using Type = ByRange<Q4_1>; };
template <> struct EncoderOf<Q5_1> { using Type = ByRange<Q5_1>; };
template <> struct EncoderOf<IQ4_NL> { using Type = ByPalette; };
template <> struct EncoderOf<MXFP4> { using Type = ByExponent; };

template <class F, class E> void encode_block(E e) {
  using Encoder = typename EncoderOf<F>::Type;
  typename E::V largest = 0;
  for (int i = 0; i < F::kElements; ++i) largest = max_magnitude(largest, e.x(i));
  Encoder::encode(GuardedBlock<E>{e, largest, Encoder::limit()});
}

}  // namespace formula
}  // namespace tops
