// Elementwise ops whose result has the input's type. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct Abs {
  template <class V> static V forward(V x) { return abs(x); }
  template <class V> static V backward(V g, V x) { return g * sign(x); }
};

struct Sign {
  template <class V> static V forward(V x) { return sign(x); }
};

struct Negative {
  template <class V> static V forward(V x) { return -x; }
};

struct Ceil {
  template <class V> static V forward(V x) { return ceil(x); }
};

struct Floor {
  template <class V> static V forward(V x) { return floor(x); }
};

struct Trunc {
  template <class V> static V forward(V x) { return trunc(x); }
};

struct Round {
  enum Ties { kEven, kAway };
  template <class V> static V forward(V x, int ties) {
    if (ties == kEven) return rint(x);
    const V whole = trunc(x);
    return select(2 * abs(x - whole) >= 1, whole + sign(x), whole);
  }
};

struct Square {
  template <class V> static V forward(V x) { return x * x; }
  template <class V> static V backward(V g, V x) { return 2 * (g * x); }
};

struct Cube {
  template <class V> static V forward(V x) { return x * x * x; }
  template <class V> static V backward(V g, V x) { return 3 * (g * x * x); }
};

struct Reciprocal {
  template <class V> static V of(V x, Real) { return 1 / x; }
  template <class V> static V of(V x, Integer) { return select(abs(x) == 1, x, V(0)); }
  template <class V> static V forward(V x) { return of(x, typename V::Kind()); }
  template <class V> static V backward(V g, V x) { return -(g / x) / x; }
};

struct OneMinus {
  template <class V> static V forward(V x) { return 1 - x; }
};

struct TimesOneMinus {
  template <class V> static V forward(V x) { return x * (1 - x); }
  template <class V> static V backward(V g, V x) { return 2 * (g * (0.5f - x)); }
};

struct Clip {
  template <class V> static V forward(V x, V low, V high) { return minimum(maximum(x, low), high); }
  template <class V> static V backward(V g, V x, V low, V high) {
    return select(low <= x && x <= high, g, V(0));
  }
  template <class V> static V backward_second(V g, V x, V low, V high) {
    return select(x < low && low <= high, g, V(0));
  }
  template <class V> static V backward_third(V g, V x, V low, V high) {
    return select(x > high || low > high, g, V(0));
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_TRANSFORM_OPS(OP)                                                                                 \
  OP(Abs, "abs", Typing::Number, x_only(kReadsX), ulps(0), "|x|. The lowest signed integer stays as it is.")   \
  OP(Sign, "sign", Typing::Number, x_only(kZero), ulps(0), "-1, 0 or 1 by the sign of x; NaN for NaN.")        \
  OP(Negative, "negative", Typing::Number, x_only(kNegated), ulps(0), "-x.")                                   \
  OP(Ceil, "ceil", Typing::Number, x_only(kZero), ulps(0), "The least whole number that is not below x.")      \
  OP(Floor, "floor", Typing::Number, x_only(kZero), ulps(0), "The greatest whole number that is not above x.") \
  OP(Trunc, "trunc", Typing::Number, x_only(kZero), ulps(0), "x without its fraction.") \
  OP(Round, "round", Typing::Number, x_only(kZero), ulps(0), "The whole number nearest to x.",                 \
     {choice("ties", "even away", "Where a half goes: to the even neighbour, or away from zero.")})            \
  OP(Square, "square", Typing::Number, x_only(kReadsX), ulps(0.5, 2), "x squared.")                            \
  OP(Cube, "cube", Typing::Number, x_only(kReadsX), ulps(2, 4), "x cubed.")                                    \
  OP(Reciprocal, "reciprocal", Typing::Number, x_only(kReadsX), ulps(0.5, 4),                                  \
     "1 / x. For integers it truncates, and 0 gives 0.")                                                       \
  OP(OneMinus, "one_minus", Typing::Number, x_only(kNegated), ulps(0.5, 0), "1 - x.")                          \
  OP(TimesOneMinus, "times_one_minus", Typing::Number, x_only(kReadsX), ulps(2, 2), "x (1 - x).")              \
  OP(Clip, "clip", Typing::Number,                                                                             \
     inputs({"x", kReadsAll}, {"min", kReadsAll, Absent::Lowest}, {"max", kReadsAll, Absent::Highest}),        \
     ulps(0), "x kept between min and max; max wins if they cross. NaN in any of the three propagates.")
// clang-format on
