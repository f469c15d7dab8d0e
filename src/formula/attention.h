// attention's scores, and the online softmax, which takes a row one part at a time. Needs trigonometry.h.
#pragma once

namespace tops {
namespace formula {

template <class V> struct Scoring {
  V scale;
  V cap;  // 0 for none

  // The score of q.k, and its derivative.
  Pair<V> of(V product) const {
    const V score = product * scale;
    if (!any(cap != 0)) return {score, scale};
    const V capped = Tanh::forward(score / cap);
    // Under a huge cap the quotient underflows.
    return {select(abs(capped) < V::epsilon(), score, capped * cap), Tanh::backward(scale, capped)};
  }

  // Beyond this, two scores that differ at all give the lower one no weight, so only their order matters.
  static V far() { return two_to(V(V::kBits == 32 ? 32 : 64)); }
  // Keeps that order, but grows so slowly that scores which would overflow still fit. far() maps to itself.
  static V compressed(V score) {
    return copysign(two_to(V(V::kBits == 32 ? 24 : 48)) * sqrt(sqrt(abs(score))), score);
  }

  // The tanh that a cap takes of a q.k of any size.
  V capped(Scaled<V> product) const {
    if (!any(cap != 0)) return 0;
    return Tanh::forward(plain(over(times(product, scaled(scale)), scaled(cap))));
  }
  // Its score plus a mask's entry, compressed if that is far.
  V of(Scaled<V> product, V added) const {
    const Scaled<V> score = any(cap != 0) ? scaled(capped(product) * cap) : times(product, scaled(scale));
    const Scaled<V> sum = add(score, scaled(added));
    const V quarter = floor(sum.power * 0.25f);
    const V root = compressed(plain(Scaled<V>{sum.fraction, sum.power - 4 * quarter}));
    return select(abs(plain(sum)) > far(), plain(Scaled<V>{root, quarter}), plain(sum));
  }

  // One step of a q.k of any size.
  static Scaled<V> add_product(Scaled<V> sum, V x, V y) { return add(sum, times(scaled(x), scaled(y))); }

  static Scaled<V> add(Scaled<V> a, Scaled<V> b) {
    const V power =
        select(a.fraction == 0, b.power, select(b.fraction == 0, a.power, max_unordered(a.power, b.power)));
    const Scaled<V> sum =
        scaled(plain(Scaled<V>{a.fraction, a.power - power}) + plain(Scaled<V>{b.fraction, b.power - power}));
    return {sum.fraction, sum.power + power};
  }
};

// The state of an online softmax: the greatest score so far, and the sum of exp(score - top).
template <class V> struct SoftmaxState {
  V top;
  V total;

  static SoftmaxState none() { return {V::lowest(), V(0)}; }

  // Scores that are all -inf have no weight.
  V power(V score) const { return exp(score - select(top == V::lowest(), V(0), top)); }
  // Adding zero clears the sign of a sum that underflowed, which hidden keys would change.
  V mean(V sum) const { return select(total == 0, V(0), sum / total) + 0; }
};

// Merges the states of two parts of a row. `factors` rescale each part to the new maximum. A part that is
// wholly masked changes no bit of the other.
template <class V> struct MergedSoftmax {
  SoftmaxState<V> both;
  Pair<V> factors;

  static MergedSoftmax of(SoftmaxState<V> earlier, SoftmaxState<V> later) {
    MergedSoftmax merged = {{max_unordered(earlier.top, later.top), V(0)}, {V(0), V(0)}};
    merged.factors = {merged.both.power(earlier.top), merged.both.power(later.top)};
    merged.both.total = merged.sum(earlier.total, later.total);
    return merged;
  }

  // For anything that each part has weighted by its own powers.
  V sum(V earlier, V later) const { return fma(later, factors.y, earlier * factors.x); }
};

}  // namespace formula
}  // namespace tops
