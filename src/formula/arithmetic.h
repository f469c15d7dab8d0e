// Elementwise arithmetic on two operands. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct Add {
  template <class V> static V forward(V x, V y) { return x + y; }
};

struct Subtract {
  template <class V> static V forward(V x, V y) { return x - y; }
};

struct Multiply {
  template <class V> static V forward(V x, V y) { return x * y; }
  template <class V> static V backward(V g, V y) { return g * y; }
  template <class V> static V backward_second(V g, V x) { return g * x; }
};

struct Divide {
  template <class V> static V forward(V x, V y) { return x / y; }
  template <class V> static V backward(V g, V y) { return g / y; }
  // -g x / y^2. Any order of the three can leave the range on the way, so exponents are added apart.
  template <class V> static V backward_second(V g, V x, V y) {
    const V fraction = mantissa(abs(g)) * mantissa(abs(x)) / (mantissa(abs(y)) * mantissa(abs(y)));
    const V size = scale2(fraction, exponent(abs(g)) + exponent(abs(x)) - 2 * exponent(abs(y)));
    const auto regular = isfinite(g) && isfinite(x) && isfinite(y) && g != 0 && x != 0 && y != 0;
    return select(regular, copysign(size, -g * x), -g * (x / y / y));
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_ARITHMETIC_OPS(OP)                                                                     \
  OP(Add, "add", Typing::Number, x_and_y(kIdentity, kIdentity), ulps(0.5, 0), "x + y.")             \
  OP(Subtract, "subtract", Typing::Number, x_and_y(kIdentity, kNegated), ulps(0.5, 0), "x - y.")    \
  OP(Multiply, "multiply", Typing::Number, x_and_y(kReadsY, kReadsX), ulps(0.5, 0.5), "x times y.") \
  OP(Divide, "divide", Typing::Float, x_and_y(kReadsY, kReadsX | kReadsY), ulps(0.5, 4),            \
     "x / y. Integers give float32.")
// clang-format on
