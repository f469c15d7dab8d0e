// The float formats of 16 and 8 bits, to and from float32. `U` holds 32-bit lanes with the bits at the
// bottom.
#pragma once

namespace tops {
namespace formula {

// A format whose exponent is shorter than float32's. Without an infinity, only its highest magnitude is NaN.
template <uint32_t Bits, uint32_t Fraction, bool HasInfinity> struct ShortExponent {
  enum : uint32_t {
    kSign = 1u << (Bits - 1),
    kDropped = 23 - Fraction,
    kRebase = 128 - (kSign >> (Fraction + 1)),  // the difference of the biases
    kSpecial = HasInfinity ? kSign - (1u << Fraction) : kSign - 1,
    kNan = kSpecial | 1u << (Fraction - 1)
  };

  template <class U> static auto decode(U narrow) {
    const U magnitude = (narrow & (kSign - 1u)) << int(kDropped);
    const U rebased = magnitude + (kRebase << 23);
    // A subnormal is read with the implicit one of the smallest normal, which is then taken off.
    const U subnormal = as_bits(as_float(rebased + (1u << 23)) - as_float(U((kRebase + 1u) << 23)));
    const U finite = select(magnitude < (1u << 23), subnormal, rebased);
    const U value = select(magnitude < (kSpecial << kDropped), finite, magnitude | (255u << 23));
    return as_float(value | ((narrow & uint32_t(kSign)) << int(32 - Bits)));
  }

  template <class F> static auto encode(F x) {
    using U = decltype(as_bits(x));
    const U magnitude = as_bits(x) & 0x7fffffffu;
    const U to_even = ((1u << (kDropped - 1)) - 1u) + ((magnitude >> int(kDropped)) & 1u);
    const U normal = (magnitude - (kRebase << 23) + to_even) >> int(kDropped);
    // Beside this, float32's last place is the subnormal step, so the adder does the rounding.
    const U adder = (kRebase + kDropped + 1u) << 23;
    const U subnormal = as_bits(as_float(magnitude) + as_float(adder)) - adder;
    const U finite = select(magnitude < ((kRebase + 1u) << 23), subnormal, normal);
    const U special = select(magnitude > (255u << 23), U(uint32_t(kNan)), U(uint32_t(kSpecial)));
    const U value = select(magnitude < (kRebase << 23) + (kSpecial << kDropped), finite, special);
    return value | ((as_bits(x) >> int(32 - Bits)) & uint32_t(kSign));
  }
};

#define TOPS_SHORT_FLOAT(Name, Bits, Fraction, HasInfinity, largest_value)             \
  struct Name {                                                                        \
    using Format = ShortExponent<Bits, Fraction, HasInfinity>;                         \
    uint##Bits##_t bits;                                                               \
    static constexpr float largest() { return largest_value; }                         \
    template <class U> static auto decode(U narrow) { return Format::decode(narrow); } \
    template <class F> static auto encode(F x) { return Format::encode(x); }           \
  };
// Targets with conversion instructions use those instead.
TOPS_SHORT_FLOAT(Float16, 16, 10, true, 65504.0f)
TOPS_SHORT_FLOAT(Float8E4M3, 8, 3, false, 448.0f)
TOPS_SHORT_FLOAT(Float8E5M2, 8, 2, true, 57344.0f)
#undef TOPS_SHORT_FLOAT

struct BFloat16 {
  uint16_t bits;

  static constexpr float largest() { return 3.38953139e38f; }

  template <class U> static auto decode(U narrow) { return as_float(narrow << 16); }

  // The encoding is in the top 16 bits, and the rest is left over.
  template <class F> static auto encode_high(F x) {
    const auto bits = as_bits(x);
    const auto rounded = bits + 0x7fffu + ((bits >> 16) & 1u);
    // Rounding could carry a NaN's payload into the sign, or leave an infinity.
    const auto is_nan = x != x;  // NOLINT(misc-redundant-expression)
    return as_bits(select(is_nan, as_float(bits | (1u << 22)), as_float(rounded)));
  }

  template <class F> static auto encode(F x) { return encode_high(x) >> 16; }
};

}  // namespace formula
}  // namespace tops
