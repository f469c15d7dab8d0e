// attention's scores, and a softmax that meets its row one part after another. Needs trigonometry.h.
#pragma once

namespace tops {
namespace formula {

template <class V> struct Scoring {
  V scale;
  V cap;  // 0 for none

  // The score of q.k, and its derivative.
  Pair<V> of(V product) const {
    if (!any(cap != 0)) return {product * scale, scale};
    const V capped = Tanh::forward(product * scale / cap);
    return {capped * cap, Tanh::backward(scale, capped)};
  }
};

// Of some scores, the greatest, and the sum of their powers below it.
template <class V> struct Powers {
  V top;
  V total;

  static Powers none() { return {V::lowest(), V(0)}; }

  // Scores that are all -inf have no weight.
  V power(V score) const { return exp(score - select(top == V::lowest(), V(0), top)); }
  // Adding zero clears the sign of a sum that underflowed, which hidden keys would change.
  V mean(V sum) const { return select(total == 0, V(0), sum / total) + 0; }
};

// Two parts of a row as one. A part that is all hidden changes no bit of the other.
template <class V> struct JoinedPowers {
  Powers<V> both;
  Pair<V> factors;

  static JoinedPowers of(Powers<V> earlier, Powers<V> later) {
    JoinedPowers joined = {{max_unordered(earlier.top, later.top), V(0)}, {V(0), V(0)}};
    joined.factors = {joined.both.power(earlier.top), joined.both.power(later.top)};
    joined.both.total = joined.sum(earlier.total, later.total);
    return joined;
  }

  // For anything that each part has weighted by its own powers.
  V sum(V earlier, V later) const { return fma(later, factors.y, earlier * factors.x); }
};

}  // namespace formula
}  // namespace tops
