// The optimisers' steps, for one element. An optimiser is made once from its settings, and then applied.
#pragma once

namespace tops {
namespace formula {

// A parameter and the optimiser's state for it, such as Adam's first and second moments. Only an
// optimiser that says `kHasThird` uses the last.
template <class V> struct OptimiserState { V param, first, second, third; };

// An attribute, and 1 minus it. The host subtracts, so that 1 - 0.999 keeps its digits.
template <class V> struct Setting { V value, rest; };

enum { kMaxSettings = 4 };

// The attributes are in the order of the op's, and the first is always weight_decay.
template <class V> struct Settings {
  V lr, step;
  Setting<V> at[kMaxSettings];
};

template <class V> V moving_average(Setting<V> decay, V old, V fresh) {
  return fma(decay.value, old, decay.rest * fresh);
}

// A running mean of squares, and its root.
template <class V> struct MeanSquare { V value, root; };

// Below this a mean square has lost digits that matter. Beside any but a tiny eps, none does.
template <class V> V min_mean_square(Setting<V> eps) {
  return select(eps.value * V::epsilon() < sqrt(V::smallest_normal()), V::smallest_normal(), V(0));
}

// The root is right even where the mean overflows, or is below `least`.
template <class V> MeanSquare<V> moving_mean_square(Setting<V> decay, V old, V g, V least) {
  const V value = fma(decay.value, old, decay.rest * g * g);
  const auto is_lost = value == V::highest() || value < least;
  if (!any(is_lost) || !any(is_lost && (g != 0 || old != 0))) return {value, sqrt(value)};
  const V root = plain(square_root(sum_of_squares(sqrt(decay.value) * sqrt(old), sqrt(decay.rest) * g)));
  return {value, select(is_lost, root, sqrt(value))};
}

template <class V> V with_decay(V g, V param, Setting<V> weight_decay) {
  return fma(weight_decay.value, param, g);
}

template <class V> struct Sgd {
  enum { kHasThird = 0 };
  V lr;
  Setting<V> weight_decay, momentum, dampening, nesterov;

  static Sgd with(Settings<V> s) { return {s.lr, s.at[0], s.at[1], s.at[2], s.at[3]}; }

  OptimiserState<V> apply(OptimiserState<V> t, V grad) const {
    const V g = with_decay(grad, t.param, weight_decay);
    const V velocity = fma(momentum.value, t.first, dampening.rest * g);
    const V move = select(nesterov.value != 0, fma(momentum.value, velocity, g), velocity);
    return {fma(-lr, move, t.param), velocity, t.second, t.third};
  }
};

// The centred form keeps a running mean of the gradient, and divides by the deviation from that.
template <class V, bool Centred> struct RmsPropStep {
  enum { kHasThird = Centred };
  V lr, least;
  Setting<V> weight_decay, alpha, momentum, eps;

  static RmsPropStep with(Settings<V> s) {
    return {s.lr, min_mean_square(s.at[3]), s.at[0], s.at[1], s.at[2], s.at[3]};
  }

  OptimiserState<V> apply(OptimiserState<V> t, V grad) const {
    const V g = with_decay(grad, t.param, weight_decay);
    const MeanSquare<V> mean_square = moving_mean_square(alpha, t.first, g, least);
    const V mean = Centred ? moving_average(alpha, t.third, g) : V(t.third);
    const V root = Centred ? deviation(mean_square.root, abs(mean)) : V(mean_square.root);
    const V velocity = fma(momentum.value, t.second, g / (root + eps.value));
    return {fma(-lr, velocity, t.param), mean_square.value, velocity, mean};
  }

  // sqrt(root^2 - mean^2), which rounding must not make NaN.
  static V deviation(V root, V mean) { return sqrt(at_least(root - mean, V(0))) * sqrt(root + mean); }
};

template <class V> using RmsProp = RmsPropStep<V, false>;
template <class V> using CentredRmsProp = RmsPropStep<V, true>;

// AMSGrad keeps the greatest second moment so far, and divides by the root of that.
template <class V, bool Decoupled, bool KeepsGreatest> struct AdamStep {
  enum { kHasThird = KeepsGreatest };
  V shrinkage, step_size, gain, least;
  Setting<V> weight_decay, beta1, beta2, eps;

  // 1 - beta^step: the weight that an average which started at 0 has gathered.
  static V bias_correction(Setting<V> beta, V step) { return -expm1(step * log1p(-beta.rest)); }

  static AdamStep with(Settings<V> s) {
    return {s.lr * s.at[0].value,
            s.lr / bias_correction(s.at[1], s.step),
            1 / sqrt(bias_correction(s.at[2], s.step)),
            min_mean_square(s.at[3]),
            s.at[0],
            s.at[1],
            s.at[2],
            s.at[3]};
  }

  OptimiserState<V> apply(OptimiserState<V> t, V grad) const {
    const V g = Decoupled ? V(grad) : with_decay(grad, t.param, weight_decay);
    const V m = moving_average(beta1, t.first, g);
    const MeanSquare<V> v = moving_mean_square(beta2, t.second, g, least);
    const V root = KeepsGreatest ? maximum(sqrt(t.third), v.root) : V(v.root);
    const V move = step_size * (m / fma(root, gain, eps.value));
    return {t.param - (Decoupled ? fma(shrinkage, t.param, move) : V(move)), m, v.value,
            KeepsGreatest ? maximum(t.third, v.value) : V(t.third)};
  }
};

template <class V> using Adam = AdamStep<V, false, false>;
template <class V> using AdamW = AdamStep<V, true, false>;
template <class V> using AmsGrad = AdamStep<V, false, true>;
template <class V> using AmsGradW = AdamStep<V, true, true>;

}  // namespace formula
}  // namespace tops

// The formula, the one for a call with a third state, and the op.
// clang-format off
#define TOPS_OPTIMISERS(OP) \
  OP(Sgd, Sgd, "sgd") OP(RmsProp, CentredRmsProp, "rmsprop") OP(Adam, AmsGrad, "adam") OP(AdamW, AmsGradW, "adamw")
// clang-format on
