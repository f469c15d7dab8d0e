// Elementwise ops on the bits of integers. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct BitwiseAnd {
  template <class V> static V forward(V x, V y) { return x & y; }
};

struct BitwiseOr {
  template <class V> static V forward(V x, V y) { return x | y; }
};

struct BitwiseXor {
  template <class V> static V forward(V x, V y) { return x ^ y; }
};

struct BitwiseInvert {
  template <class V> static V forward(V x) { return -1 - x; }
};

template <class V> auto keeps_bits(V count) { return count >= 0 && count < int(V::kBits); }

struct LeftShift {
  template <class V> static V forward(V x, V y) {
    return select(keeps_bits(y), x << (y & (V::kBits - 1)), V(0));
  }
};

struct RightShift {
  template <class V> static V forward(V x, V y) {
    return select(keeps_bits(y), x >> (y & (V::kBits - 1)), select(x < 0, V(-1), V(0)));
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_BITS_OPS(OP) \
  OP(BitwiseAnd, "bitwise_and", Typing::Bits, x_and_y(), ulps(0), "x & y.", {}, "logical_and") \
  OP(BitwiseOr, "bitwise_or", Typing::Bits, x_and_y(), ulps(0), "x | y.", {}, "logical_or") \
  OP(BitwiseXor, "bitwise_xor", Typing::Bits, x_and_y(), ulps(0), "x ^ y.", {}, "logical_xor") \
  OP(BitwiseInvert, "bitwise_invert", Typing::Bits, x_only(), ulps(0), "~x.", {}, "logical_not") \
  OP(LeftShift, "bitwise_left_shift", Typing::Bits, x_and_y(), ulps(0), \
     "x << y. A count that is negative, or the type's width or more, shifts every bit out.") \
  OP(RightShift, "bitwise_right_shift", Typing::Bits, x_and_y(), ulps(0), \
     "x >> y, which keeps the sign. A count that is negative, or the type's width or more, shifts every bit out.")
// clang-format on
