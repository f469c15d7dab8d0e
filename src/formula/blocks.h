// How GGUF's block formats are decoded.
//
// A block holds kElements weights. Each weight is an unsigned code of kCodeBits bits, and each group of
// kGroup weights has a scale and perhaps a minimum:
//
//   weight = scale * (code - kZero) + minimum
//
// The product is exact in float32, so a weight is rounded at most once. Codes are read four at a time, as the
// bytes of a word, which is called a quad. Quad i of part p has the weights from 32 p + 4 i on.
//
// A block's bytes are a head of up to two bytes, at kHeadAt, and a body of whole little-endian words, at
// kBodyAt. A format reads them through a reader B, whose lanes may hold one block or many:
//
//   B::U, B::F            Unsigned words, and float32
//   b.head()              The head, with zeros above it
//   b.word(n)             Word n of the body
//   b.nibble(n, i)        Bits 4 i to 4 i + 3 of that word
//   b.float16(u)          The float16 in the low bits of u, whatever is above them
//   b.number(u)           u, taken as signed, as a float
//   b.from_bits(u)        The float with these bits
//   b.look_up(palette, u) For each byte of u, which is below 16, that byte of the palette
#pragma once

namespace tops {
namespace formula {

// Sixteen bytes, from the lowest of `low`.
struct Palette {
  uint64_t low;
  uint64_t high;
};

// `bits` bits of each byte, from bit `from` on, moved to bit `to`.
template <class U> U byte_fields(U word, int from, int bits, int to = 0) {
  return (from >= to ? word >> (from - to) : word << (to - from)) & (0x01010101u * ((1u << bits) - 1u) << to);
}

// `bits` bits of the body's byte `n`, from bit `from` on.
template <class B> typename B::U body_field(B b, int n, int from, int bits) {
  return (b.word(n >> 2) >> (8 * (n & 3) + from)) & ((1u << bits) - 1u);
}

// Four words whose low nibbles are a part's first 16 codes, and whose high nibbles are the rest.
template <class B> typename B::U split_nibbles(B b, int first, int i) {
  return byte_fields(b.word(first + (i & 3)), i & 4, 4);
}

// Bit 4 of each code of a quad, from a word with one bit for each code. The product moves a nibble's bits a
// byte apart. A reader that has a faster way overloads this.
template <class B> typename B::U fifth_bits(B b, int n, int i) {
  return (b.nibble(n, i) * 0x02040810u) & 0x10101010u;
}

// Split nibbles, after the word of their fifth bits.
template <class B> typename B::U five_bit_codes(B b, int first, int i) {
  return split_nibbles(b, first + 1, i) | fifth_bits(b, first, i);
}

// Two runs of eight words, each with two bits of every code of four parts.
template <class B> typename B::U bit_pairs(B b, int first, int part, int i, int to = 0) {
  return byte_fields(b.word(first + 8 * (part >> 2) + i), 2 * (part & 3), 2, to);
}

// Four runs of eight words, each with a nibble of every code of two parts.
template <class B> typename B::U paired_nibbles(B b, int first, int part, int i) {
  return byte_fields(b.word(first + 8 * (part >> 1) + i), 4 * (part & 1), 4);
}

// q4_k and q5_k have six bits for each scale, from byte 4, and for each minimum, from byte 8. Those of the
// last four groups are in the spare bits of these bytes and in the nibbles of the next four.
template <class B> typename B::F six_bit_factor(B b, int is_minimum, int group) {
  const int at = 4 + 4 * is_minimum + (group & 3);
  const typename B::F unit = b.float16(b.word(0) >> (16 * is_minimum));
  if (group < 4) return unit * b.number(body_field(b, at, 0, 6));
  return unit * b.number(body_field(b, 8 + group, 4 * is_minimum, 4) | (body_field(b, at, 6, 2) << 4));
}

// No format has both a zero and a minimum.
template <class Format, class V> V block_weight(V code, V scale, V minimum) {
  return Format::kHasMinimum ? fma(scale, code, minimum) : scale * (code - int(Format::kZero));
}

#define TOPS_BLOCK(elements, bytes, head_at, group, code_bits, zero, has_minimum) \
  enum {                                                                          \
    kElements = (elements),                                                       \
    kBytes = (bytes),                                                             \
    kHeadBytes = (bytes) % 4,                                                     \
    kHeadAt = (head_at),                                                          \
    kBodyAt = (head_at) == 0 ? (bytes) % 4 : 0,                                   \
    kGroup = (group),                                                             \
    kCodeBits = (code_bits),                                                      \
    kZero = (zero),                                                               \
    kHasMinimum = (has_minimum)                                                   \
  }
// So that code for every format may name it.
#define TOPS_NO_MINIMUM \
  template <class B> static typename B::F minimum(B, int) { return typename B::F(0.0f); }
#define TOPS_SCALE_IN_HEAD \
  template <class B> static typename B::F scale(B b, int) { return b.float16(b.head()); }
#define TOPS_SCALE_AND_MINIMUM_IN_FIRST_WORD                                               \
  template <class B> static typename B::F scale(B b, int) { return b.float16(b.word(0)); } \
  template <class B> static typename B::F minimum(B b, int) { return b.float16(b.word(0) >> 16); }
#define TOPS_SIX_BIT_FACTORS                                                                            \
  template <class B> static typename B::F scale(B b, int group) { return six_bit_factor(b, 0, group); } \
  template <class B> static typename B::F minimum(B b, int group) { return -six_bit_factor(b, 1, group); }

struct Q8_0 {
  TOPS_BLOCK(32, 34, 0, 32, 8, 128, 0);
  TOPS_SCALE_IN_HEAD
  TOPS_NO_MINIMUM
  template <class B> static typename B::U quad(B b, int, int i) { return b.word(i) ^ 0x80808080u; }
};

struct Q4_0 {
  TOPS_BLOCK(32, 18, 0, 32, 4, 8, 0);
  TOPS_SCALE_IN_HEAD
  TOPS_NO_MINIMUM
  template <class B> static typename B::U quad(B b, int, int i) { return split_nibbles(b, 0, i); }
};

struct Q4_1 {
  TOPS_BLOCK(32, 20, 0, 32, 4, 0, 1);
  TOPS_SCALE_AND_MINIMUM_IN_FIRST_WORD
  template <class B> static typename B::U quad(B b, int, int i) { return split_nibbles(b, 1, i); }
};

struct Q5_0 {
  TOPS_BLOCK(32, 22, 0, 32, 5, 16, 0);
  TOPS_SCALE_IN_HEAD
  TOPS_NO_MINIMUM
  template <class B> static typename B::U quad(B b, int, int i) { return five_bit_codes(b, 0, i); }
};

struct Q5_1 {
  TOPS_BLOCK(32, 24, 0, 32, 5, 0, 1);
  TOPS_SCALE_AND_MINIMUM_IN_FIRST_WORD
  template <class B> static typename B::U quad(B b, int, int i) { return five_bit_codes(b, 1, i); }
};

struct Q2_K {
  TOPS_BLOCK(256, 84, 0, 16, 2, 0, 1);
  template <class B> static typename B::F scale(B b, int group) {
    return b.float16(b.word(20)) * b.number(body_field(b, group, 0, 4));
  }
  template <class B> static typename B::F minimum(B b, int group) {
    return -(b.float16(b.word(20) >> 16) * b.number(body_field(b, group, 4, 4)));
  }
  template <class B> static typename B::U quad(B b, int part, int i) { return bit_pairs(b, 4, part, i); }
};

struct Q3_K {
  TOPS_BLOCK(256, 110, 108, 16, 3, 4, 0);
  TOPS_NO_MINIMUM
  template <class B> static typename B::F scale(B b, int group) {
    const typename B::U low = body_field(b, 96 + (group & 7), 4 * (group >> 3), 4);
    const typename B::U high = body_field(b, 104 + (group & 3), 2 * (group >> 2), 2);
    return b.float16(b.head()) * b.number((low | (high << 4)) - 32u);
  }
  template <class B> static typename B::U quad(B b, int part, int i) {
    return bit_pairs(b, 8, part, i) | byte_fields(b.word(i), part, 1, 2);
  }
};

struct Q4_K {
  TOPS_BLOCK(256, 144, 0, 32, 4, 0, 1);
  TOPS_SIX_BIT_FACTORS
  template <class B> static typename B::U quad(B b, int part, int i) { return paired_nibbles(b, 4, part, i); }
};

struct Q5_K {
  TOPS_BLOCK(256, 176, 0, 32, 5, 0, 1);
  TOPS_SIX_BIT_FACTORS
  template <class B> static typename B::U quad(B b, int part, int i) {
    return paired_nibbles(b, 12, part, i) | byte_fields(b.word(4 + i), part, 1, 4);
  }
};

struct Q6_K {
  TOPS_BLOCK(256, 210, 208, 16, 6, 32, 0);
  TOPS_NO_MINIMUM
  template <class B> static typename B::F scale(B b, int group) {
    return b.float16(b.head()) * b.number((body_field(b, 192 + group, 0, 8) ^ 128u) - 128u);
  }
  template <class B> static typename B::U quad(B b, int part, int i) {
    const typename B::U low = byte_fields(b.word(16 * (part >> 2) + 8 * (part & 1) + i), 2 * (part & 2), 4);
    return low | bit_pairs(b, 32, part, i, 4);
  }
};

// Its palette is -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89 and 113, each plus
// kZero.
struct IQ4_NL {
  TOPS_BLOCK(32, 18, 0, 32, 8, 128, 0);
  TOPS_SCALE_IN_HEAD
  TOPS_NO_MINIMUM
  static Palette palette() { return Palette{0x766a5d4f3f2d1801ul, 0xf1d9c5b5a6998d81ul}; }
  template <class B> static typename B::U quad(B b, int, int i) {
    return b.look_up(palette(), split_nibbles(b, 0, i));
  }
};

// Its palette is twice the 4-bit floats: 0, 1, 2, 3, 4, 6, 8 and 12, and their negatives, each plus kZero.
struct MXFP4 {
  TOPS_BLOCK(32, 17, 0, 32, 5, 12, 0);
  TOPS_NO_MINIMUM
  static Palette palette() { return Palette{0x181412100f0e0d0cul, 0x00040608090a0b0cul}; }
  // Two to the power of the head less 128. That is the product of two normal floats, even where it is not
  // one.
  template <class B> static typename B::F scale(B b, int) {
    const typename B::U e = b.head();
    return b.from_bits(((e >> 1) + 63u) << 23) * b.from_bits((e - (e >> 1) + 63u) << 23);
  }
  template <class B> static typename B::U quad(B b, int, int i) {
    return b.look_up(palette(), split_nibbles(b, 0, i));
  }
};

#undef TOPS_BLOCK
#undef TOPS_NO_MINIMUM
#undef TOPS_SCALE_IN_HEAD
#undef TOPS_SCALE_AND_MINIMUM_IN_FIRST_WORD
#undef TOPS_SIX_BIT_FACTORS

// clang-format off
#define TOPS_BLOCK_FORMATS(FORMAT)                                                         \
  FORMAT(Q8_0, "q8_0") FORMAT(Q4_0, "q4_0") FORMAT(Q4_1, "q4_1") FORMAT(Q5_0, "q5_0")      \
  FORMAT(Q5_1, "q5_1") FORMAT(Q2_K, "q2_k") FORMAT(Q3_K, "q3_k") FORMAT(Q4_K, "q4_k")      \
  FORMAT(Q5_K, "q5_k") FORMAT(Q6_K, "q6_k") FORMAT(IQ4_NL, "iq4_nl") FORMAT(MXFP4, "mxfp4")
// clang-format on

}  // namespace formula
}  // namespace tops
