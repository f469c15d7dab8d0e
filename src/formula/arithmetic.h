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
  // -g x / y^2. Any order of the three can leave the range on the way.
  template <class V> static V backward_second(V g, V x, V y) {
    return plain(over(times(scaled(-g), scaled(x)), times(scaled(y), scaled(y))));
  }
};

struct DivideNoNan {
  template <class V> static V forward(V x, V y) { return select(y == 0, V(0), x / y); }
  template <class V> static V backward(V g, V y) { return forward(g, y); }
  template <class V> static V backward_second(V g, V x, V y) {
    return select(y == 0, V(0), Divide::backward_second(g, x, y));
  }
};

struct SquaredDifference {
  template <class V> static V forward(V x, V y) { return (x - y) * (x - y); }
  template <class V> static V backward(V g, V x, V y) { return (g + g) * (x - y); }
  template <class V> static V backward_second(V g, V x, V y) { return backward(g, y, x); }
};

struct Maximum {
  template <class V> static V forward(V x, V y) { return maximum(x, y); }
  template <class V> static V backward(V g, V x, V y) {
    return select(x < y, V(0), select(x == y, g * 0.5f, g));
  }
  template <class V> static V backward_second(V g, V x, V y) { return backward(g, y, x); }
};

struct Minimum {
  template <class V> static V forward(V x, V y) { return minimum(x, y); }
  template <class V> static V backward(V g, V x, V y) { return Maximum::backward(g, y, x); }
  template <class V> static V backward_second(V g, V x, V y) { return Maximum::backward(g, x, y); }
};

struct CopySign {
  template <class V> static V forward(V x, V y) { return copysign(x, y); }
  template <class V> static V backward(V g, V x, V y) { return g * sign(x) * copysign(V(1), y); }
  template <class V> static V backward_second(V /*g*/) { return V(0); }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_ARITHMETIC_OPS(OP)                                                                     \
  OP(Add, "add", Typing::Number, x_and_y(kIdentity, kIdentity), ulps(0.5, 0),                       \
     "x + y. Of bools, logical_or.", {}, "logical_or")                                              \
  OP(Subtract, "subtract", Typing::Number, x_and_y(kIdentity, kNegated), ulps(0.5, 0), "x - y.")    \
  OP(Multiply, "multiply", Typing::Number, x_and_y(kReadsY, kReadsX), ulps(0.5, 0.5),               \
     "x times y. Of bools, logical_and.", {}, "logical_and")                                        \
  OP(Divide, "divide", Typing::Float, x_and_y(kReadsY, kReadsBoth), ulps(0.5, 4),            \
     "x / y. Integers give float32.") \
  OP(DivideNoNan, "divide_no_nan", Typing::Float, x_and_y(kReadsY, kReadsBoth), ulps(0.5, 4), \
     "As divide, but 0 where y is 0.") \
  OP(SquaredDifference, "squared_difference", Typing::Number, x_and_y(kReadsBoth, kReadsBoth), ulps(3, 2), \
     "(x - y) squared.") \
  OP(Maximum, "maximum", Typing::Number, x_and_y(kReadsBoth, kReadsBoth), ulps(0), \
     "The greater of x and y. NaN propagates, and -0 is below +0.", {}, "logical_or") \
  OP(Minimum, "minimum", Typing::Number, x_and_y(kReadsBoth, kReadsBoth), ulps(0), \
     "The lesser of x and y. NaN propagates, and -0 is below +0.", {}, "logical_and") \
  OP(CopySign, "copysign", Typing::Maths, x_and_y(kReadsBoth, kReadsNothing), ulps(0), "|x| with the sign of y.")
// clang-format on
