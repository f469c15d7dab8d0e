// The losses that have a term for each element. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct MseLoss {
  template <class V> static V forward(V x, V target) { return (x - target) * (x - target); }
  template <class V> static V backward(V g, V x, V target) {
    const V slope = 2 * (g * (x - target));
    if (!any(isinf(x - target))) return slope;
    return select(isinf(x - target), 4 * (g * (x * 0.5f - target * 0.5f)), slope);
  }
  template <class V> static V backward_second(V g, V x, V target) { return backward(g, target, x); }
};

struct SmoothL1Loss {
  template <class V> static V slope(V d, V beta) { return select(abs(d) < beta, d / beta, sign(d)); }

  template <class V> static V forward(V x, V target, V beta) {
    const V d = abs(x - target);
    const V loss = select(d < beta, 0.5f * d * (d / beta), d - 0.5f * beta);
    if (!any(isinf(d))) return loss;
    return select(isinf(d), 2 * (abs(x * 0.5f - target * 0.5f) - 0.25f * beta), loss);
  }
  template <class V> static V backward(V g, V x, V target, V beta) { return g * slope(x - target, beta); }
  template <class V> static V backward_second(V g, V x, V target, V beta) {
    return backward(g, target, x, beta);
  }
};

struct BinaryCrossEntropy {
  // What each outcome costs: -log(p), then -log(1 - p).
  template <class V> static Pair<V> costs(V x, int logits) {
    if (logits != 0) return {-LogSigmoid::forward(x), -LogSigmoid::forward(-x)};
    return {at_most(-log(x), V(100)), at_most(-log1p(-x), V(100))};
  }

  // An outcome with no share may cost infinitely much.
  template <class V> static V term(Scaled<V> factor, Scaled<V> share, V cost) {
    return select(share.fraction == 0 && isinf(cost), V(0), plain(times(times(factor, share), scaled(cost))));
  }

  // A weight of 0 leaves the element out, whatever it holds.
  template <class V> static V unless_left_out(V weight, V value) { return select(weight == 0, V(0), value); }

  // factor (pos_weight share.x cost.x + share.y cost.y), which overflows only if a whole term does.
  template <class V> static V weighted(Pair<V> factor, Pair<V> share, Pair<V> cost, V pos_weight) {
    const V sum = factor.x * factor.y * (pos_weight * share.x * cost.x + share.y * cost.y);
    if (!any(!isfinite(sum))) return sum;
    const Scaled<V> both = times(scaled(factor.x), scaled(factor.y));
    const V yes = term(both, times(scaled(pos_weight), scaled(share.x)), cost.x);
    return select(isfinite(sum), sum, yes + term(both, scaled(share.y), cost.y));
  }

  template <class V> static V forward(V x, V target, V weight, int logits, V pos_weight) {
    return unless_left_out(weight, backward_third(weight, x, target, logits, pos_weight));
  }

  template <class V> static V backward(V g, V x, V target, V weight, int logits, V pos_weight) {
    const V yes = logits != 0 ? Sigmoid::forward(x) : select(x < 0 || x > 1, not_a_number<V>(), x);
    const V no = logits != 0 ? Sigmoid::forward(-x) : 1 - x;
    const V gain = logits != 0 ? V(1) : 1 / at_least(yes * no, V(1e-12f));
    return unless_left_out(
        weight, weighted<V>({g, weight}, {target, 1 - target}, {-no * gain, yes * gain}, pos_weight));
  }

  template <class V> static V backward_second(V g, V x, V weight, int logits, V pos_weight) {
    return unless_left_out(weight, weighted<V>({g, weight}, {V(1), V(-1)}, costs(x, logits), pos_weight));
  }

  template <class V> static V backward_third(V g, V x, V target, int logits, V pos_weight) {
    return weighted<V>({g, V(1)}, {target, 1 - target}, costs(x, logits), pos_weight);
  }
};

// The same with the fourth input, pos_weights, which multiplies the attribute. It follows the other operands.
struct WithPositiveWeights {
  using Loss = BinaryCrossEntropy;

  template <class V> static V forward(V x, V target, V weight, V more, int logits, V pos_weight) {
    return Loss::forward(x, target, weight, logits, pos_weight * more);
  }
  template <class V> static V backward(V g, V x, V target, V weight, V more, int logits, V pos_weight) {
    return Loss::backward(g, x, target, weight, logits, pos_weight * more);
  }
  template <class V> static V backward_second(V g, V x, V weight, V more, int logits, V pos_weight) {
    return Loss::backward_second(g, x, weight, logits, pos_weight * more);
  }
  template <class V> static V backward_third(V g, V x, V target, V more, int logits, V pos_weight) {
    return Loss::backward_third(g, x, target, logits, pos_weight * more);
  }
  template <class V> static V backward_fourth(V g, V x, V target, V weight, int logits, V pos_weight) {
    return Loss::unless_left_out(
        weight, Loss::weighted<V>({g, weight}, {target, V(0)}, Loss::costs(x, logits), pos_weight));
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_LOSS_OPS(OP) \
  OP(MseLoss, "mse_loss", Typing::Loss, inputs({"x", kReadsBoth}, {"target", kReadsBoth}), ulps(4, 4), \
     "(x - target)^2. The target broadcasts to x.") \
  OP(SmoothL1Loss, "smooth_l1_loss", Typing::Loss, inputs({"x", kReadsBoth}, {"target", kReadsBoth}), ulps(4, 4), \
     "With d = |x - target|: d^2 / (2 beta) where d is below beta, and else d - beta / 2. The target " \
     "broadcasts to x.", \
     {tolerance("beta", 1, "Where it turns from square to linear. 0 gives d.")}) \
  OP(BinaryCrossEntropy, "binary_cross_entropy", Typing::Loss, \
     inputs({"x", kReadsAll}, {"target", kReadsX | kReadsZ}, {"weight", kReadsBoth, Absent::One}), \
     ulps(8, 8, "At the sum of the magnitudes of the terms."), \
     "-weight (pos_weight target log(x) + (1 - target) log(1 - x)). As in PyTorch, each logarithm is at least " \
     "-100, and the gradient divides by at least 1e-12. An x outside [0, 1] gives NaN. A weight of 0 " \
     "leaves an element out, whatever it holds. The other inputs broadcast to x.", \
     {flag("logits", "Whether the probability is sigmoid(x). Then nothing is bounded, and nothing overflows."), \
      tolerance("pos_weight", 1, "How much more a target of 1 counts.")})
// clang-format on
