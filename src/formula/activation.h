// Elementwise activations, which take their limits at the infinities. base/elementwise.h explains the list at
// the end.
#pragma once

namespace tops {
namespace formula {

struct Relu {
  template <class V> static V forward(V x) { return select(x <= 0, V(0), x); }
  template <class V> static V backward(V g, V out) { return select(out <= 0, V(0), g); }
};

struct LeakyRelu {
  template <class V> static V forward(V x, V slope) {
    return select(x > 0, x, select(slope == 0 && x < 0, V(-1), x) * slope);
  }
  template <class V> static V backward(V g, V x, V slope) { return select(x > 0, g, g * slope); }
};

struct Prelu {
  template <class V> static V forward(V x, V slope) { return LeakyRelu::forward(x, slope); }
  template <class V> static V backward(V g, V x, V slope) { return LeakyRelu::backward(g, x, slope); }
  template <class V> static V backward_second(V g, V x) { return select(x > 0, V(0), g * x); }
};

struct Elu {
  template <class V> static V forward(V x, V alpha) { return select(x > 0, x, alpha * expm1(x)); }
  template <class V> static V backward(V g, V x, V alpha) {
    return g * select(x > 0, V(1), times(split_exp(x), alpha));
  }
};

struct Selu {
  template <class V> static V forward(V x) {
    return select(x > 0, selu_scale<V>() * x, Elu::forward(x, selu_depth<V>()));
  }
  template <class V> static V backward(V g, V x) {
    return select(x > 0, selu_scale<V>() * g, Elu::backward(g, x, selu_depth<V>()));
  }
};

// exp(-|x|). The sigmoid and its relatives are computed from this, so that nothing overflows.
template <class V> NearOne<V> decay(V x) { return bounded_exp(-at_most(abs(x), exp_limit<V>())); }

// The sigmoid of z, given the sign of z and exp(-|z|).
template <class V> V sigmoid(V side, V e) { return select(side > 0, V(1), e) / (1 + e); }

// x sigmoid(z), for a z that has the sign of x. `a` is |x|, kept finite.
template <class V> V gated(V x, V a, NearOne<V> e) { return select(x < 0, times(e, -a), x) / (1 + plain(e)); }

// Its derivative, given x dz/dx at |x|.
template <class V> V gated_slope(V x, Wide<V> steepness, NearOne<V> e) {
  // Dividing by 1 + e is the same as multiplying by 1 - share. The terms with `share` are added first, since
  // they are small in the tail.
  const V share = plain(e) / (1 + plain(e));
  const V rough = 1 - steepness.high;
  const V rest = fma(steepness.high, share, -steepness.low);
  const V below = times(e, rough + fma(-(rough + rest), share, rest));
  return select(x > 0, 1 + fma(steepness.high, fma(-share, share, share), -share), below);
}

struct Sigmoid {
  template <class V> static V forward(V x) { return sigmoid(x, plain(decay(x))); }
  template <class V> static V backward(V g, V out) { return g * (out * (1 - out)); }
};

struct Silu {
  template <class V> static V forward(V x) { return gated(x, at_most(abs(x), exp_limit<V>()), decay(x)); }
  template <class V> static V backward(V g, V x) {
    return g * gated_slope(x, Wide<V>{at_most(abs(x), exp_limit<V>()), V(0)}, decay(x));
  }
};

struct Swiglu {
  // A silu or a slope that underflows to 0 must not turn an infinite x into NaN.
  template <class V> static V forward(V gate, V x) {
    return select(isinf(x), sign(gate), Silu::forward(gate)) * x;
  }
  template <class V> static V backward(V g, V gate, V x) {
    return g * Silu::backward(x, at_least(gate, select(isinf(x), V(-50), V::lowest())));
  }
  template <class V> static V backward_second(V g, V gate) { return forward(gate, g); }
};

struct Gelu {
  enum Approximation { kExact, kTanh };

  // (1 + tanh(u)) / 2 is the sigmoid of z = 2u, which is a (linear + cubic a^2).
  template <class V> static Wide<V> tanh_curve(V a) {
    return times(two_product(a, a), Wide<V>{gelu_cubic<V>(), gelu_cubic_low<V>()});
  }
  template <class V> static Wide<V> tanh_argument(V a) {
    return times(plus(tanh_curve(a), Wide<V>{gelu_linear<V>(), gelu_linear_low<V>()}), a);
  }

  template <class V> static V forward(V x, int approximate) {
    const V a = at_most(abs(x), normal_end<V>());
    if (approximate == kTanh) return gated(x, a, split_exp(negated(tanh_argument(a))));
    const NormalTail<V> tail = normal_tail(a);
    const V below = times(tail.bell, tail.moment());
    // For a tiny x, `below` is the size of the result on both sides of 0. A target that flushes it to 0 must
    // not give x.
    return select(x > 1e-30f, x - below, copysign(below, x));
  }

  template <class V> static V backward(V g, V x, int approximate) {
    const V a = at_most(abs(x), normal_end<V>() + 0.5f);
    if (approximate == kTanh) {
      const Wide<V> z = tanh_argument(a);
      return g * gated_slope(x, plus(z, times(tanh_curve(a), a + a)), split_exp(negated(z)));
    }
    const NormalTail<V> tail = normal_tail(a);
    const V below = times(tail.bell, fma(-a, normal_peak<V>(), tail.rough_mass()));
    return g * select(x > 0, 1 - below, below);
  }
};

// With e = exp(x), tanh(softplus(x)) is e (e + 2) / (e (e + 2) + 2). Above 0 it is written in 1 / e.
struct Mish {
  template <class V> static V divisor(V x, V e) {
    return select(x > 0, fma(e + e, 1 + e, V(1)), fma(e, e + 2, V(2)));
  }

  template <class V> static V forward(V x) {
    const V e = plain(decay(x));
    const V whole = select(x < 0, times(decay(x), at_least(x, -exp_limit<V>())), x);
    return whole * (1 - select(x > 0, 2 * e * e, fma(e, e, e)) / divisor(x, e));
  }

  template <class V> static V backward(V g, V x) {
    const V e = plain(decay(x));
    const V d = divisor(x, e);
    const V t = within_exp_limit(x);
    const V above = fma(e * e, (4 * t * (1 + e) / d - 2) / d, V(1));
    // `share` is 1 - 2 / d, and `excess` is 2 (1 + e) / d - 1. Both are small in the tail, and so are their
    // errors.
    const V ratio = e / d;
    const V share = ratio * (e + 2);
    const V excess = -e * ratio;
    const V rest = t + fma(t, excess, e * 0.5f);
    const V in_tail = times(decay(x), fma(-(1 + rest), share, 1 + rest));
    return g * select(x > 0, above, select(x < -2, in_tail, 2 * fma(ratio, rest, ratio)));
  }
};

struct Softplus {
  template <class V> static NearOne<V> decay_at(V x, V beta) {
    return split_exp(two_product(abs(x), -abs(beta)));
  }
  template <class V> static V forward(V x, V beta) {
    const NearOne<V> e = decay_at(x, beta);
    // A small beta would magnify the digits that a subnormal e loses. So a tiny e, which is its own log1p, is
    // scaled up by 2^lift first.
    const V lift = select(e.power < (V::kBits == 32 ? -120 : -500), V(V::kBits == 32 ? 64 : 200), V(0));
    const V bend = log1p(plain(NearOne<V>{e.excess, e.power + lift})) / beta * two_to(-lift);
    return select(x * beta > 0, x + bend, bend);
  }
  template <class V> static V backward(V g, V x, V beta) {
    return g * sigmoid(x * beta, plain(decay_at(x, beta)));
  }
};

struct LogSigmoid {
  template <class V> static V forward(V x) { return -(at_least(-x, V(0)) + log1p(plain(decay(x)))); }
  template <class V> static V backward(V g, V x) { return g * Sigmoid::forward(-x); }
};

struct Softsign {
  template <class V> static V forward(V x) { return select(isinf(x), sign(x), x / (1 + abs(x))); }
  template <class V> static V backward(V g, V x) { return g / (1 + abs(x)) / (1 + abs(x)); }
};

struct HardSigmoid {
  template <class V> static V forward(V x) { return at_most(at_least(x + 3, V(0)), V(6)) / 6; }
  template <class V> static V backward(V g, V x) { return select(abs(x) < 3, g / 6, V(0)); }
};

struct HardSwish {
  template <class V> static V forward(V x) { return at_least(x, V(-3)) * HardSigmoid::forward(x); }
  template <class V> static V backward(V g, V x) {
    return select(x <= -3, V(0), select(x >= 3, g, g * ((x + 1.5f) / 3)));
  }
};

}  // namespace formula
}  // namespace tops

#define TOPS_AT_SLOPE_TERMS "The gradient's is at the sum of the magnitudes of the derivative's two terms."

// clang-format off
#define TOPS_ACTIVATION_OPS(OP) \
  OP(Relu, "relu", Typing::Number, x_only(kReadsOutput), ulps(0), "max(x, 0); NaN for NaN.") \
  OP(LeakyRelu, "leaky_relu", Typing::Maths, x_only(kReadsX), ulps(0.5, 0.5), \
     "x where it is above 0, and else x times a slope.", {real("negative_slope", 0.01, "That slope.")}) \
  OP(Prelu, "prelu", Typing::Maths, inputs({"x", kReadsBoth}, {"weight", kReadsX}), ulps(0.5, 0.5), \
     "leaky_relu with weight as its slope. For a weight per channel of NCHW, give it the shape [C, 1, 1].") \
  OP(Elu, "elu", Typing::Maths, x_only(kReadsX), ulps(4, 4), "x where it is above 0, and else alpha expm1(x).", \
     {real("alpha", 1, "How far below 0 it reaches.")}) \
  OP(Selu, "selu", Typing::Maths, x_only(kReadsX), ulps(4, 4), "1.0507 times elu with an alpha of 1.6733.") \
  OP(Gelu, "gelu", Typing::Maths, x_only(kReadsX), ulps(4, 4, TOPS_AT_SLOPE_TERMS), \
     "x times the normal distribution's mass below x, accurate in the tail.", \
     {choice("approximate", "none tanh", "tanh takes the mass as (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2.")}) \
  OP(Silu, "silu", Typing::Maths, x_only(kReadsX), ulps(4, 4, TOPS_AT_SLOPE_TERMS), "x sigmoid(x).") \
  OP(Swiglu, "swiglu", Typing::Maths, inputs({"gate", kReadsBoth}, {"x", kReadsX}), \
     ulps(4, 6, "A silu that is subnormal counts as the least normal number. " TOPS_AT_SLOPE_TERMS), \
     "silu(gate) x: the gated unit of Llama's kind, in one pass.") \
  OP(Mish, "mish", Typing::Maths, x_only(kReadsX), ulps(4, 4, TOPS_AT_SLOPE_TERMS), "x tanh(softplus(x)).") \
  OP(Sigmoid, "sigmoid", Typing::Maths, x_only(kReadsOutput), ulps(3, 3), "1 / (1 + exp(-x)).") \
  OP(LogSigmoid, "log_sigmoid", Typing::Maths, x_only(kReadsX), ulps(4, 4), "log(sigmoid(x)).") \
  OP(Softplus, "softplus", Typing::Maths, x_only(kReadsX), ulps(4, 4), \
     "log(1 + exp(beta x)) / beta. It does not overflow, so it needs no threshold.", \
     {divisor("beta", 1, "How sharp the bend is. It must not be 0.")}) \
  OP(Softsign, "softsign", Typing::Maths, x_only(kReadsX), ulps(2, 4), "x / (1 + |x|).") \
  OP(HardSigmoid, "hard_sigmoid", Typing::Maths, x_only(kReadsX), ulps(2, 0.5), "clip(x + 3, 0, 6) / 6.") \
  OP(HardSwish, "hard_swish", Typing::Maths, x_only(kReadsX), ulps(3, 3), "x hard_sigmoid(x).")
// clang-format on
