// The elementwise ops on complex numbers. backends/common/complex_call.h explains the list at the end. Needs
// complex.h.
//
// Every argument is a Pair. A real operand, and an attribute, has an imaginary part of 0.
#pragma once

namespace tops {
namespace formula {

// The gradient through a function whose derivative is `slope`, or is 1 / `run`.
template <class V> Pair<V> through_slope(Pair<V> g, Pair<V> slope) {
  return complex_product(g, conjugate(slope));
}
template <class V> Pair<V> through_run(Pair<V> g, Pair<V> run) { return complex_quotient(g, conjugate(run)); }

// ---- Parts

struct ComplexCast {
  template <class V> static Pair<V> forward(Pair<V> z) { return z; }
};

struct ComplexReal {
  template <class V> static V forward(Pair<V> z) { return z.x; }
  template <class V> static Pair<V> backward(Pair<V> g) { return {g.x, V(0)}; }
};

struct ComplexImag {
  template <class V> static V forward(Pair<V> z) { return z.y; }
  template <class V> static Pair<V> backward(Pair<V> g) { return {V(0), g.x}; }
};

struct ComplexConj {
  template <class V> static Pair<V> forward(Pair<V> z) { return conjugate(z); }
  template <class V> static Pair<V> backward(Pair<V> g) { return conjugate(g); }
};

struct ComplexAngle {
  template <class V> static V forward(Pair<V> z) { return complex_angle(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return complex_select(complex_is_zero(z), Pair<V>{V(0), V(0)}, through_run(times_i(g), z));
  }
};

struct ComplexAbs {
  template <class V> static V forward(Pair<V> z) { return complex_abs(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return times_real(complex_sign(z), g.x);
  }
};

struct ComplexSign {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_sign(z); }
  // It moves only along the circle, with the angle.
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return ComplexAngle::backward(Pair<V>{through_slope(g, complex_sign(z)).y, V(0)}, z);
  }
};

struct ComplexRound {
  template <class V> static Pair<V> forward(Pair<V> z, Pair<V> ties) {
    return complex_select(ties.x == 0, Pair<V>{Round::forward(z.x, 0), Round::forward(z.y, 0)},
                          Pair<V>{Round::forward(z.x, 1), Round::forward(z.y, 1)});
  }
};

// ---- Arithmetic

struct ComplexNegative {
  template <class V> static Pair<V> forward(Pair<V> z) { return opposite(z); }
};

struct ComplexAdd {
  template <class V> static Pair<V> forward(Pair<V> a, Pair<V> b) { return {a.x + b.x, a.y + b.y}; }
};

struct ComplexSubtract {
  template <class V> static Pair<V> forward(Pair<V> a, Pair<V> b) { return {a.x - b.x, a.y - b.y}; }
};

struct ComplexMultiply {
  template <class V> static Pair<V> forward(Pair<V> a, Pair<V> b) { return complex_product(a, b); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> b) { return through_slope(g, b); }
  template <class V> static Pair<V> backward_second(Pair<V> g, Pair<V> a) { return through_slope(g, a); }
};

struct ComplexDivide {
  template <class V> static Pair<V> forward(Pair<V> a, Pair<V> b) { return complex_quotient(a, b); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> b) { return through_run(g, b); }
  template <class V> static Pair<V> backward_second(Pair<V> g, Pair<V> a, Pair<V> b) {
    return through_run(through_slope(opposite(g), complex_quotient(a, b)), b);
  }
};

struct ComplexSquare {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_product(z, z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_slope(times_real(g, V(2)), z);
  }
};

struct ComplexReciprocal {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_quotient(Pair<V>{V(1), V(0)}, z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_run(through_run(opposite(g), z), z);
  }
};

// ---- Exponentials, logarithms, roots and powers

struct ComplexExp {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_exp(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> out) { return through_slope(g, out); }
};

struct ComplexExpm1 {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_expm1(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_slope(g, complex_exp(z));
  }
};

struct ComplexLog {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_log(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) { return through_run(g, z); }
};

struct ComplexLog1p {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_log1p(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_run(g, plus_real(z, V(1)));
  }
};

struct ComplexLog2 {
  template <class V> static Pair<V> forward(Pair<V> z) {
    const LogMagnitude<V> size = log_magnitude(z);
    return {fma(size.rest, log2_e<V>(), size.twos), complex_angle(z) * log2_e<V>()};
  }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_run(times_real(g, log2_e<V>()), z);
  }
};

struct ComplexLog10 {
  template <class V> static Pair<V> forward(Pair<V> z) { return times_real(complex_log(z), log10_e<V>()); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_run(times_real(g, log10_e<V>()), z);
  }
};

struct ComplexSqrt {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_sqrt(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> out) {
    return through_run(g, times_real(out, V(2)));
  }
};

struct ComplexPow {
  template <class V> static Pair<V> forward(Pair<V> z, Pair<V> w) { return complex_pow(z, w); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z, Pair<V> w) {
    return complex_select(complex_is_zero(w), Pair<V>{V(0), V(0)},
                          through_slope(g, complex_product(w, complex_pow(z, plus_real(w, V(-1))))));
  }
  template <class V> static Pair<V> backward_second(Pair<V> g, Pair<V> z, Pair<V> w) {
    const auto is_flat = complex_is_zero(z) && w.x >= 0 && w.y == 0;
    return complex_select(is_flat, Pair<V>{V(0), V(0)},
                          through_slope(g, complex_product(complex_pow(z, w), complex_log(z))));
  }
};

// ---- Hyperbolic and circular functions. Each is another of them, turned by a right angle.

struct ComplexSinh {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_sinh(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_slope(g, complex_cosh(z));
  }
};

struct ComplexCosh {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_cosh(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_slope(g, complex_sinh(z));
  }
};

struct ComplexTanh {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_tanh(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> out) {
    return through_slope(g, complex_product(plus_real(opposite(out), V(1)), plus_real(out, V(1))));
  }
};

struct ComplexSin {
  template <class V> static Pair<V> forward(Pair<V> z) { return over_i(complex_sinh(times_i(z))); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return ComplexSinh::backward(g, times_i(z));
  }
};

struct ComplexCos {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_cosh(times_i(z)); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return ComplexCosh::backward(over_i(g), times_i(z));
  }
};

struct ComplexTan {
  template <class V> static Pair<V> forward(Pair<V> z) { return over_i(complex_tanh(times_i(z))); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> out) {
    return ComplexTanh::backward(g, times_i(out));
  }
};

struct ComplexAsin {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_asin(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_run(through_run(g, complex_sqrt(plus_real(opposite(z), V(1)))),
                       complex_sqrt(plus_real(z, V(1))));
  }
};

struct ComplexAcos {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_acos(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return ComplexAsin::backward(opposite(g), z);
  }
};

struct ComplexAsinh {
  template <class V> static Pair<V> forward(Pair<V> z) { return times_i(complex_asin(over_i(z))); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return ComplexAsin::backward(g, over_i(z));
  }
};

struct ComplexAcosh {
  template <class V> static Pair<V> forward(Pair<V> z) {
    const Pair<V> angle = complex_acos(z);
    return {abs(angle.y), copysign(angle.x, z.y)};
  }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return ComplexAsin::backward(complex_select(signbit(z.y), over_i(g), times_i(g)), z);
  }
};

struct ComplexAtanh {
  template <class V> static Pair<V> forward(Pair<V> z) { return complex_atanh(z); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return through_run(through_run(g, plus_real(opposite(z), V(1))), plus_real(z, V(1)));
  }
};

struct ComplexAtan {
  template <class V> static Pair<V> forward(Pair<V> z) { return over_i(complex_atanh(times_i(z))); }
  template <class V> static Pair<V> backward(Pair<V> g, Pair<V> z) {
    return ComplexAtanh::backward(g, times_i(z));
  }
};

// ---- Tests and choices

struct ComplexIsNan {
  template <class V> static auto forward(Pair<V> z) { return complex_isnan(z); }
};

struct ComplexIsInf {
  template <class V> static auto forward(Pair<V> z) { return complex_isinf(z); }
};

struct ComplexIsFinite {
  template <class V> static auto forward(Pair<V> z) { return complex_isfinite(z); }
};

struct ComplexEqual {
  template <class V> static auto forward(Pair<V> a, Pair<V> b) { return a.x == b.x && a.y == b.y; }
};

struct ComplexNotEqual {
  template <class V> static auto forward(Pair<V> a, Pair<V> b) { return a.x != b.x || a.y != b.y; }
};

struct ComplexIsClose {
  template <class V>
  static auto forward(Pair<V> a, Pair<V> b, Pair<V> rtol, Pair<V> atol, Pair<V> equal_nan) {
    // Neither side may overflow.
    const V factor = select(larger_part(a) > 1e18f || larger_part(b) > 1e18f, V(0.25f), V(1));
    const Pair<V> near = times_real(b, factor);
    const V gap = complex_abs(ComplexSubtract::forward(times_real(a, factor), near));
    const auto within = gap <= atol.x * factor + rtol.x * complex_abs(near);
    return ComplexEqual::forward(a, b) || (complex_isfinite(a) && complex_isfinite(b) && within) ||
           (equal_nan.x != 0 && complex_isnan(a) && complex_isnan(b));
  }
};

struct ComplexWhere {
  template <class V> static Pair<V> forward(Pair<V> condition, Pair<V> a, Pair<V> b) {
    return complex_select(condition.x != 0, a, b);
  }
  template <class V> static Pair<V> backward_second(Pair<V> g, Pair<V> condition) {
    return forward(condition, g, Pair<V>{V(0), V(0)});
  }
  template <class V> static Pair<V> backward_third(Pair<V> g, Pair<V> condition) {
    return forward(condition, Pair<V>{V(0), V(0)}, g);
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_COMPLEX_OPS(OP) \
  OP(ComplexCast, "cast", 1) \
  OP(ComplexCast, "copy", 1) \
  OP(ComplexReal, "real", 1, kReadsNothing) \
  OP(ComplexImag, "imag", 1, kReadsNothing) \
  OP(ComplexConj, "conj", 1, kReadsNothing) \
  OP(ComplexAngle, "angle", 1, kReadsX) \
  OP(ComplexAbs, "abs", 1, kReadsX) \
  OP(ComplexSign, "sign", 1, kReadsX) \
  OP(ComplexRound, "round", 2) \
  OP(ComplexNegative, "negative", 1) \
  OP(ComplexAdd, "add", 2) \
  OP(ComplexSubtract, "subtract", 2) \
  OP(ComplexMultiply, "multiply", 2, kReadsY, kReadsX) \
  OP(ComplexDivide, "divide", 2, kReadsY, kReadsBoth) \
  OP(ComplexPow, "pow", 2, kReadsBoth, kReadsBoth) \
  OP(ComplexSquare, "square", 1, kReadsX) \
  OP(ComplexReciprocal, "reciprocal", 1, kReadsX) \
  OP(ComplexExp, "exp", 1, kReadsOutput) \
  OP(ComplexExpm1, "expm1", 1, kReadsX) \
  OP(ComplexLog, "log", 1, kReadsX) \
  OP(ComplexLog1p, "log1p", 1, kReadsX) \
  OP(ComplexLog2, "log2", 1, kReadsX) \
  OP(ComplexLog10, "log10", 1, kReadsX) \
  OP(ComplexSqrt, "sqrt", 1, kReadsOutput) \
  OP(ComplexSinh, "sinh", 1, kReadsX) \
  OP(ComplexCosh, "cosh", 1, kReadsX) \
  OP(ComplexTanh, "tanh", 1, kReadsOutput) \
  OP(ComplexSin, "sin", 1, kReadsX) \
  OP(ComplexCos, "cos", 1, kReadsX) \
  OP(ComplexTan, "tan", 1, kReadsOutput) \
  OP(ComplexAsin, "asin", 1, kReadsX) \
  OP(ComplexAcos, "acos", 1, kReadsX) \
  OP(ComplexAsinh, "asinh", 1, kReadsX) \
  OP(ComplexAcosh, "acosh", 1, kReadsX) \
  OP(ComplexAtanh, "atanh", 1, kReadsX) \
  OP(ComplexAtan, "atan", 1, kReadsX) \
  OP(ComplexIsNan, "isnan", 1) \
  OP(ComplexIsInf, "isinf", 1) \
  OP(ComplexIsFinite, "isfinite", 1) \
  OP(ComplexEqual, "equal", 2) \
  OP(ComplexNotEqual, "not_equal", 2) \
  OP(ComplexIsClose, "isclose", 5) \
  OP(ComplexWhere, "where", 3, kNone, kReadsX, kReadsX)
// clang-format on
