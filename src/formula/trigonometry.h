// Elementwise circular and hyperbolic functions. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct Sin {
  template <class V> static V forward(V x) { return cos_and_sin(x).y; }
  template <class V> static V backward(V g, V x) { return g * cos_and_sin(x).x; }
};

struct Cos {
  template <class V> static V forward(V x) { return cos_and_sin(x).x; }
  template <class V> static V backward(V g, V x) { return -g * cos_and_sin(x).y; }
};

struct Tan {
  template <class V> static V forward(V x) {
    const Pair<V> both = cos_and_sin(x);
    return both.y / both.x;
  }
  template <class V> static V backward(V g, V out) { return g * fma(out, out, V(1)); }
};

struct Asin {
  template <class V> static V forward(V x) {
    const V angle = folded_asin(abs(x));
    return copysign(select(abs(x) > 0.5f, quarters_less(1, 2 * angle), angle), x);
  }
  template <class V> static V backward(V g, V x) { return g / sqrt((1 - x) * (1 + x)); }
};

struct Acos {
  template <class V> static V forward(V x) {
    const V angle = folded_asin(abs(x));
    return select(x > 0.5f, 2 * angle,
                  select(x < -0.5f, quarters_less(2, 2 * angle), quarters_less(1, copysign(angle, x))));
  }
  template <class V> static V backward(V g, V x) { return Asin::backward(-g, x); }
};

// Whether x^2 swamps 1. Further on it would overflow.
template <class V> auto swamps_one(V x) { return abs(x) > 1e9f; }

struct Atan {
  template <class V> static V forward(V x) { return copysign(first_quadrant_angle(abs(x), V(1)), x); }
  template <class V> static V backward(V g, V x) {
    return g / select(swamps_one(x), x, fma(x, x, V(1))) / select(swamps_one(x), x, V(1));
  }
};

struct Atan2 {
  template <class V> static V forward(V y, V x) {
    const auto is_diagonal = isinf(y) && isinf(x);
    const V angle = first_quadrant_angle(select(is_diagonal, V(1), abs(y)),
                                         select(is_diagonal || (y == 0 && x == 0), V(1), abs(x)));
    return copysign(select(signbit(x), quarters_less(2, angle), angle), y);
  }
  template <class V> static V backward(V g, V y, V x) {
    return g * select(y == 0 && x == 0, V(0), plain(over(scaled(x), sum_of_squares(y, x))));
  }
  template <class V> static V backward_second(V g, V y, V x) { return backward(-g, x, y); }
};

// exp(|x|) / 2, which is in range a little further than exp.
template <class V> V half_exp(V x) {
  const NearOne<V> e = split_exp(abs(x));
  return plain(NearOne<V>{e.excess, e.power - 1});
}

template <class V> V cosh(V x) { return half_exp(x) + 0.25f / half_exp(x); }

template <class V> V sinh(V x) {
  const V z = x * x;
  const V small = fma(x * z, sinh_series(z, Width<V::kBits>()), x);
  return select(z < 1, small, copysign(half_exp(x) - 0.25f / half_exp(x), x));
}

struct Sinh {
  template <class V> static V forward(V x) { return sinh(x); }
  template <class V> static V backward(V g, V x) { return g * cosh(x); }
};

struct Cosh {
  template <class V> static V forward(V x) { return cosh(x); }
  template <class V> static V backward(V g, V x) { return g * sinh(x); }
};

struct Tanh {
  template <class V> static V forward(V x) {
    const V t = bounded_expm1(-2 * at_most(abs(x), V(20)));
    return copysign(t / (t + 2), x);
  }
  template <class V> static V backward(V g, V out) { return g * ((1 - out) * (1 + out)); }
};

// log1p(usual), or log(2 a) for a large a.
template <class V> V inverse_hyperbolic(V a, V usual) {
  return log1p(select(swamps_one(a), a, usual)) + select(swamps_one(a), ln_2<V>() - 1 / a, V(0));
}

struct Asinh {
  template <class V> static V forward(V x) {
    return copysign(inverse_hyperbolic(abs(x), abs(x) + x * x / (1 + sqrt(fma(x, x, V(1))))), x);
  }
  template <class V> static V backward(V g, V x) {
    return g / select(swamps_one(x), abs(x), sqrt(fma(x, x, V(1))));
  }
};

struct Acosh {
  template <class V> static V forward(V x) {
    const V t = x - 1;
    return select(t < 0, not_a_number<V>(), inverse_hyperbolic(x, t + sqrt(fma(t, t, t + t))));
  }
  template <class V> static V backward(V g, V x) {
    return select(x < 1, not_a_number<V>(), g / select(swamps_one(x), x, sqrt((x - 1) * (x + 1))));
  }
};

struct Atanh {
  template <class V> static V forward(V x) {
    const V twice = 2 * abs(x);
    const V rest = 1 - abs(x);
    return copysign(log1p(select(twice < 1, fma(twice, abs(x) / rest, twice), twice / rest)) * 0.5f, x);
  }
  template <class V> static V backward(V g, V x) {
    return select(abs(x) > 1, not_a_number<V>(), g / (1 + x) / (1 - x));
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_TRIGONOMETRY_OPS(OP) \
  OP(Sin, "sin", Typing::Maths, x_only(kReadsX), ulps(2, 4), "The sine of x radians, however many.") \
  OP(Cos, "cos", Typing::Maths, x_only(kReadsX), ulps(2, 4), "The cosine.") \
  OP(Tan, "tan", Typing::Maths, x_only(kReadsOutput), ulps(4, 3), "The tangent.") \
  OP(Asin, "asin", Typing::Maths, x_only(kReadsX), ulps(3, 4), "The inverse sine, from -pi/2 to pi/2.") \
  OP(Acos, "acos", Typing::Maths, x_only(kReadsX), ulps(2, 4), "The inverse cosine, from 0 to pi.") \
  OP(Atan, "atan", Typing::Maths, x_only(kReadsX), ulps(3, 3), "The inverse tangent, from -pi/2 to pi/2.") \
  OP(Atan2, "atan2", Typing::Maths, inputs({"y", kReadsBoth}, {"x", kReadsBoth}), ulps(3, 4), \
     "The angle whose tangent is y / x, from -pi to pi by their signs.") \
  OP(Sinh, "sinh", Typing::Maths, x_only(kReadsX), ulps(3, 4), "The hyperbolic sine.") \
  OP(Cosh, "cosh", Typing::Maths, x_only(kReadsX), ulps(3, 4), "The hyperbolic cosine.") \
  OP(Tanh, "tanh", Typing::Maths, x_only(kReadsOutput), ulps(3, 4), "The hyperbolic tangent.") \
  OP(Asinh, "asinh", Typing::Maths, x_only(kReadsX), ulps(3, 3), "The inverse hyperbolic sine.") \
  OP(Acosh, "acosh", Typing::Maths, x_only(kReadsX), ulps(4, 4), "The inverse hyperbolic cosine.") \
  OP(Atanh, "atanh", Typing::Maths, x_only(kReadsX), ulps(4, 4), "The inverse hyperbolic tangent.")
// clang-format on
