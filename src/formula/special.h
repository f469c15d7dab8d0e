// Elementwise special functions. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct LogGamma {
  template <class V> static V forward(V x) { return lgamma(x); }
  template <class V> static V backward(V g, V x) { return g * digamma(x); }
};

struct Digamma {
  template <class V> static V forward(V x) { return digamma(x); }
  template <class V> static V backward(V g, V x) {
    return g * select(x < 0 && is_whole(x), not_a_number<V>(), trigamma(x));
  }
};

template <bool Upper> struct IncompleteGamma {
  template <class V> static V forward(V a, V x) {
    return in_float64(GammaRatio<false>{Upper, V::kBits == 32}, a, x);
  }
  template <class V> static V backward(V g, V a, V x) {
    return (Upper ? -g : V(g)) * in_float64(GammaRatio<true>{false, V::kBits == 32}, a, x);
  }
  template <class V> static V backward_second(V g, V a, V x) {
    return (Upper ? -g : V(g)) * in_float64(GammaDensity{}, a, x);
  }
};

using LowerGamma = IncompleteGamma<false>;
using UpperGamma = IncompleteGamma<true>;

// In the variable of Giles (2010), in which erfinv(x) / x is smooth.
struct ErfInverse {
  template <class V> static V forward(V x) {
    const V w = -shifted_log(exact_fma(-x, x, V(1)), V(0));
    V ratio = erfinv_series(w - 2, Width<V::kBits>());
    if (any(w > 5))
      ratio = select(w > 5, sqrt(w) + erfinv_tail_series(sqrt(w) - 3.5f, Width<V::kBits>()), ratio);
    return x * select(abs(x) < 1, ratio, select(abs(x) == 1, V::highest(), not_a_number<V>()));
  }
  template <class V> static V backward(V g, V out) {
    return g * times(split_exp(two_product(out, out)), half_root_pi<V>());
  }
};

// It works on the bits of floats, as signed integers, so it is in no list. `infinity` is the bits of that.
struct NextAfter {
  // Floats sort as these do, and both zeros give 0.
  template <class V> static V rank(V bits) { return select(bits < 0, V::lowest() - bits, bits); }

  template <class V> static V forward(V x, V y, V infinity) {
    const V step = select(x < 0, V(-1), V(1)) * select(rank(x) < rank(y), V(1), V(-1));
    const V next = select(rank(x) == rank(y), y, select(rank(x) == 0, (y & V::lowest()) | 1, x + step));
    return select(abs(rank(x)) > infinity || abs(rank(y)) > infinity, V::highest(), next);
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_GAMMA_RATIO_BOUNDS \
  ulps(4, 4, "In float64, a result or a derivative y is measured at 4 (1 + |log |y||) |y|.")
#define TOPS_SPECIAL_OPS(OP) \
  OP(LogGamma, "lgamma", Typing::Maths, x_only(kReadsX), \
     ulps(4, 4, "For a negative x, forward is measured at |lgamma(1 - x)| + |log |sin(pi x) / pi||, and " \
                "backward as digamma's forward is."), \
     "log |gamma(x)|. It is infinite at 0 and at the negative whole numbers.") \
  OP(Digamma, "digamma", Typing::Maths, x_only(kReadsX), \
     ulps(4, 4, "For a negative x, forward is measured at |digamma(1 - x)| + 1 / |x - round(x)|."), \
     "The derivative of lgamma. It is -infinity at +0, infinity at -0, and NaN at the negative whole numbers.") \
  OP(LowerGamma, "igamma", Typing::Maths, inputs({"a", kReadsBoth}, {"x", kReadsBoth}), TOPS_GAMMA_RATIO_BOUNDS, \
     "The regularised lower incomplete gamma function: the integral of t^(a - 1) exp(-t) / gamma(a) from 0 to " \
     "x. It is NaN if a or x is negative, or if both are 0 or both infinite.") \
  OP(UpperGamma, "igammac", Typing::Maths, inputs({"a", kReadsBoth}, {"x", kReadsBoth}), TOPS_GAMMA_RATIO_BOUNDS, \
     "1 - igamma(a, x), accurate in the tail.") \
  OP(ErfInverse, "erfinv", Typing::Maths, x_only(kReadsOutput), ulps(4, 4), \
     "The inverse of erf. It is infinite at -1 and 1, and NaN beyond them.")
// clang-format on
