// The losses that have a term for each element. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct MseLoss {
  template <class V> static V forward(V x, V target) { return (x - target) * (x - target); }
  template <class V> static V backward(V g, V x, V target) { return 2 * (g * (x - target)); }
  template <class V> static V backward_second(V g, V x, V target) { return backward(g, target, x); }
};

struct SmoothL1Loss {
  template <class V> static V slope(V d, V beta) { return select(abs(d) < beta, d / beta, sign(d)); }

  template <class V> static V forward(V x, V target, V beta) {
    const V d = abs(x - target);
    return select(d < beta, 0.5f * d * (d / beta), d - 0.5f * beta);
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
  template <class V> static V share_of(V share, V cost) {
    return select(share == 0 && isinf(cost), V(0), share * cost);
  }

  template <class V> static V forward(V x, V target, V weight, int logits, V pos_weight) {
    const Pair<V> cost = costs(x, logits);
    return weight * (share_of(pos_weight * target, cost.x) + share_of(1 - target, cost.y));
  }

  template <class V> static V backward(V g, V x, V target, V weight, int logits, V pos_weight) {
    const V yes = logits != 0 ? Sigmoid::forward(x) : V(x);
    const V no = logits != 0 ? Sigmoid::forward(-x) : 1 - x;
    const V slope = (1 - target) * yes - pos_weight * target * no;
    return g * weight * (logits != 0 ? V(slope) : slope / at_least(yes * no, V(1e-12f)));
  }

  template <class V> static V backward_second(V g, V x, V weight, int logits, V pos_weight) {
    const Pair<V> cost = costs(x, logits);
    return g * weight * (share_of(pos_weight, cost.x) - cost.y);
  }

  template <class V> static V backward_third(V g, V x, V target, int logits, V pos_weight) {
    return forward(x, target, g, logits, pos_weight);
  }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_LOSS_OPS(OP) \
  OP(MseLoss, "mse_loss", Typing::Loss, inputs({"x", kReadsBoth}, {"target", kReadsBoth}), ulps(4, 4), \
     "(x - target)^2.") \
  OP(SmoothL1Loss, "smooth_l1_loss", Typing::Loss, inputs({"x", kReadsBoth}, {"target", kReadsBoth}), ulps(4, 4), \
     "With d = |x - target|: d^2 / (2 beta) where d is below beta, and else d - beta / 2.", \
     {tolerance("beta", 1, "Where it turns from square to linear. 0 gives d.")}) \
  OP(BinaryCrossEntropy, "binary_cross_entropy", Typing::Loss, \
     inputs({"x", kReadsAll}, {"target", kReadsX | kReadsZ}, {"weight", kReadsBoth, Absent::One}), \
     ulps(8, 8, "At the sum of the magnitudes of the terms."), \
     "-weight (pos_weight target log(x) + (1 - target) log(1 - x)). As in PyTorch, each logarithm is at least " \
     "-100, and the gradient divides by at least 1e-12. An x outside [0, 1] gives NaN.", \
     {flag("logits", "Whether the probability is sigmoid(x). Then nothing is bounded, and nothing overflows."), \
      tolerance("pos_weight", 1, "How much more a target of 1 counts.")})
// clang-format on
