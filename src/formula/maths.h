// Elementwise exponentials, logarithms, roots and powers. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct Exp {
  template <class V> static V forward(V x) { return exp(x); }
  template <class V> static V backward(V g, V out) { return g * out; }
};

struct Expm1 {
  template <class V> static V forward(V x) { return expm1(x); }
  template <class V> static V backward(V g, V x) { return g * exp(x); }
};

struct Log {
  template <class V> static V forward(V x) { return log(x); }
  template <class V> static V backward(V g, V x) { return select(x < 0, not_a_number<V>(), g / x); }
};

struct Log1p {
  template <class V> static V forward(V x) { return log1p(x); }
  template <class V> static V backward(V g, V x) { return select(x < -1, not_a_number<V>(), g / (1 + x)); }
};

struct Log2 {
  template <class V> static V forward(V x) {
    const Logarithm<V> parts = split_log2(x);
    return log_or_limit(x, parts.whole + parts.fraction);
  }
  template <class V> static V backward(V g, V x) { return Log::backward(g * log2_e<V>(), x); }
};

// The spare digits make it whole at the powers of ten.
struct Log10 {
  template <class V> static V forward(V x) {
    const Wide<V> value = times(wide_log2(x), Wide<V>{log10_2<V>(), log10_2_low<V>()});
    return log_or_limit(x, value.high + value.low);
  }
  template <class V> static V backward(V g, V x) { return Log::backward(g * log10_e<V>(), x); }
};

struct Sqrt {
  template <class V> static V forward(V x) { return sqrt(x); }
  template <class V> static V backward(V g, V out) { return g / (out + out); }
};

struct Rsqrt {
  template <class V> static V forward(V x) { return 1 / sqrt(x); }
  template <class V> static V backward(V g, V out) { return g * -0.5f * out * out * out; }
};

struct Erf {
  template <class V> static V forward(V x) { return erf(x); }
  template <class V> static V backward(V g, V x) { return g * erf_slope(x); }
};

struct Erfc {
  template <class V> static V forward(V x) { return erfc(x); }
  template <class V> static V backward(V g, V x) { return -g * erf_slope(x); }
};

struct Pow {
  // Any base but 1 has left the range by this power.
  template <class V> static V bounded(V y) {
    const V most = V::kBits == 32 ? 1e12f : 1e21f;
    return at_most(at_least(y, -most), most);
  }

  // a^y for a >= 0.
  template <class V> static Scaled<V> magnitude(V a, Wide<V> y) {
    const Wide<V> exponent = {bounded(y.high), select(bounded(y.high) == y.high, y.low, V(0))};
    const Scaled<V> usual = split_exp2(times(wide_log2(a), exponent));
    const V limit = select((a == 0 && y.high > 0) || (a > 0 && y.high < 0), V(0), V::highest());
    const V value =
        select(isnan(a) || isnan(y.high), a + y.high, select(is_regular(a), usual.fraction, limit));
    const auto is_one = y.high == 0 || a == 1;
    return {select(is_one, V(1), value), select(is_one || !is_regular(a), V(0), usual.power)};
  }

  // Gives the power of |x| the sign of that of x, where y is whole, or `odd` says that it changes.
  template <class V, class Mask> static Scaled<V> with_sign(Scaled<V> size, V x, V y, Mask odd) {
    const V fraction = select(signbit(x) && is_whole(y) && odd, -size.fraction, size.fraction);
    return {select(x < 0 && isfinite(x) && !is_whole(y), not_a_number<V>(), fraction), size.power};
  }

  template <class V> static Scaled<V> split(V x, V y) {
    return with_sign(magnitude(abs(x), Wide<V>{y, V(0)}), x, y, !is_whole(y * 0.5f));
  }

  // The common powers have shorter formulas. A lane gets them whatever its neighbours hold.
  template <class V> static V half_power(V x) {
    return select(x < 0 && isfinite(x), not_a_number<V>(), sqrt(abs(x)));
  }
  template <class V> static V cube(V x) {
    const Wide<V> value = times(two_product(x, x), x);
    return copysign(value.high + value.low, x);
  }

  template <class V> static V of(V x, V y, Real) {
    if (!any(y != 2)) return x * x;
    if (!any(y != 0.5f)) return half_power(x);
    if (!any(y != -1)) return 1 / x;
    const auto is_cube = y == 3 && ((abs(x) > 1e-9f && abs(x) < 1e9f) || x == 0);
    if (!any(!is_cube)) return cube(x);
    const V general = plain(split(x, y));
    if (!any(y == 2 || y == 0.5f || y == -1 || is_cube)) return general;
    return select(
        y == 2, x * x,
        select(y == 0.5f, half_power(x), select(y == -1, 1 / x, select(is_cube, cube(x), general))));
  }

  template <class V> static V of(V x, V y, Integer) {
    V result = 1;
    V square = x;
    for (V rest = select(y < 0, y & 1, y); any(rest != 0); rest = rest >> V(1), square = square * square) {
      result = select((rest & 1) != 0, result * square, result);
    }
    return select(y < 0 && abs(x) != 1, V(0), result);
  }

  template <class V> static V forward(V x, V y) { return of(x, y, typename V::Kind()); }

  template <class V> static V common_slope(V x, V y) {
    if (!any(y != 2 && y != 3)) return y * x * select(y == 2, V(1), x);
    const V root = half_power(x);
    return select(y == 0.5f, y / root, y * select(y == 1.5f, root, x) * select(y == 3, x, V(1)));
  }

  template <class V> static V backward(V g, V x, V y) {
    const auto is_common = y == 2 || y == 3 || y == 0.5f || y == 1.5f;
    if (!any(!is_common)) return g * common_slope(x, y);
    const Scaled<V> size = magnitude(abs(x), two_sum(y, V(-1)));
    const Scaled<V> lower = with_sign(size, x, y, is_whole(y * 0.5f) && isfinite(y));
    const V slope = select(y == 0, V(0), plain(times(lower, scaled(select(abs(x) == 1, y, bounded(y))))));
    return g * (any(is_common) ? select(is_common, common_slope(x, y), slope) : V(slope));
  }

  template <class V> static V backward_second(V g, V x, V y) {
    return g * select(x == 0 && y >= 0, V(0), plain(times(split(x, y), scaled(log(x)))));
  }
};

struct Hypot {
  template <class V> static V forward(V x, V y) {
    return select(isinf(x) || isinf(y), V::highest(), plain(square_root(sum_of_squares(x, y))));
  }
  template <class V> static V backward(V g, V x, V y) {
    return g * select(x == 0 && y == 0, V(0), plain(over(scaled(x), square_root(sum_of_squares(x, y)))));
  }
  template <class V> static V backward_second(V g, V x, V y) { return backward(g, y, x); }
};

struct LogAddExp {
  // exp(-|x - y|). Equal infinities do not differ.
  template <class V> static V ratio(V x, V y) {
    const Wide<V> gap = two_sum(minimum(x, y), -maximum(x, y));
    return select(x == y, V(1), plain(split_exp(gap)));
  }
  template <class V> static V forward(V x, V y) { return maximum(x, y) + log1p(ratio(x, y)); }
  template <class V> static V backward(V g, V x, V y) {
    const V lesser = ratio(x, y);
    return g * (select(x > y, V(1), lesser) / (1 + lesser));
  }
  template <class V> static V backward_second(V g, V x, V y) { return backward(g, y, x); }
};

struct XLogY {
  template <class V> static V forward(V x, V y) { return xlogy(x, y); }
  template <class V> static V backward(V g, V x, V y) { return g * select(x == 0 && y <= 0, V(0), log(y)); }
  template <class V> static V backward_second(V g, V x, V y) {
    return select(x != 0 && y < 0, not_a_number<V>(), g * select(x == 0 && y == 0, V(0), x / y));
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_MATHS_OPS(OP) \
  OP(Exp, "exp", Typing::Maths, x_only(kReadsOutput), ulps(2, 0.5), "e to the power x.") \
  OP(Expm1, "expm1", Typing::Maths, x_only(kReadsX), ulps(3, 4), "exp(x) - 1, accurate near 0.") \
  OP(Log, "log", Typing::Maths, x_only(kReadsX), ulps(2, 0.5), "The natural logarithm.") \
  OP(Log1p, "log1p", Typing::Maths, x_only(kReadsX), ulps(3, 2), "log(1 + x), accurate near 0.") \
  OP(Log2, "log2", Typing::Maths, x_only(kReadsX), ulps(3, 2), "The logarithm to base 2; whole at its powers.") \
  OP(Log10, "log10", Typing::Maths, x_only(kReadsX), ulps(1, 3), "The logarithm to base 10; whole at its powers.") \
  OP(Sqrt, "sqrt", Typing::Maths, x_only(kReadsOutput), ulps(0.5, 0.5), "The square root.") \
  OP(Rsqrt, "rsqrt", Typing::Maths, x_only(kReadsOutput), ulps(2, 3), "1 / sqrt(x).") \
  OP(Erf, "erf", Typing::Maths, x_only(kReadsX), ulps(3, 4), "The error function.") \
  OP(Erfc, "erfc", Typing::Maths, x_only(kReadsX), ulps(4, 4), "1 - erf(x), accurate in the tail.") \
  OP(Pow, "pow", Typing::Number, x_and_y(kReadsBoth, kReadsBoth), ulps(1, 4), \
     "x to the power y, with C's special cases, and exact where the type holds the result. Integers wrap, and " \
     "with a negative y they give 0 unless x is 1 or -1.") \
  OP(Hypot, "hypot", Typing::Maths, x_and_y(kReadsBoth, kReadsBoth), ulps(2, 4), \
     "sqrt(x^2 + y^2), with no overflow on the way.") \
  OP(LogAddExp, "logaddexp", Typing::Maths, x_and_y(kReadsBoth, kReadsBoth), \
     ulps(4, 4, "Forward, at |max(x, y)| + log1p(exp(-|x - y|))."), "log(exp(x) + exp(y)).") \
  OP(XLogY, "xlogy", Typing::Maths, x_and_y(kReadsBoth, kReadsBoth), ulps(4, 4), \
     "x log(y), or 0 where x is 0 and y is not NaN.")
// clang-format on
