// The two 16-bit float formats, to and from float32. `U` holds 32-bit lanes with the 16 bits at the bottom.
#pragma once

namespace tops {
namespace formula {

// Targets with conversion instructions use those instead.
struct Float16 {
  uint16_t bits;

  static constexpr float largest() { return 65504.0f; }

  template <class U> static auto decode(U narrow) {
    const U magnitude = (narrow & 0x7fffu) << 13;
    const U rebased = magnitude + (112u << 23);
    // A subnormal is read with the implicit one of the smallest normal, which is then taken off.
    const U subnormal = as_bits(as_float(rebased + (1u << 23)) - as_float(U(113u << 23)));
    const U finite = select(magnitude < (1u << 23), subnormal, rebased);
    const U value = select(magnitude < (31u << 23), finite, magnitude | (255u << 23));
    return as_float(value | ((narrow & 0x8000u) << 16));
  }

  template <class F> static auto encode(F x) {
    using U = decltype(as_bits(x));
    const U magnitude = as_bits(x) & 0x7fffffffu;
    const U normal = (magnitude - (112u << 23) + 0xfffu + ((magnitude >> 13) & 1u)) >> 13;
    // Beside one half, float32's last place is float16's subnormal step, so the adder does the rounding.
    const U subnormal = as_bits(as_float(magnitude) + 0.5f) - (126u << 23);
    const U finite = select(magnitude < (113u << 23), subnormal, normal);
    const U special = select(magnitude > (255u << 23), U(0x7e00u), U(0x7c00u));
    return select(magnitude < (143u << 23), finite, special) | ((as_bits(x) >> 16) & 0x8000u);
  }
};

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
