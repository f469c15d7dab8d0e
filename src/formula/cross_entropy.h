// One sample's cross_entropy, as passes over a Row (see normalise.h). In its Terms, `x` is a class's logit,
// `g` is its target if targets are probabilities, `weight` is its weight, and `bias` is its index.
#pragma once

namespace tops {
namespace formula {

template <class V> struct CrossEntropy {
  // A factor of 0 leaves the other out, whatever that is.
  static V masked_product(V a, V b) { return select(a == 0 || b == 0, V(0), a * b); }

  // A class's weight times its smoothed target.
  struct Mass {
    V label;  // negative if the targets are probabilities
    V kept;   // of the target
    V even;   // what smoothing gives to every class

    V operator()(Terms<V> t) const {
      const V target = select(label < 0, t.g, select(t.bias == label, V(1), V(0)));
      return masked_product(t.weight, select(kept == 0, even, fma(target, kept, even)));
    }
  };

  using Logs = typename LogSoftmax<V>::Lowered;

  template <class Row> static Logs logs(Row row) {
    const V top = peak<V>(row);
    const Sums<V> s = row.sum(typename LogSoftmax<V>::RestAndPeaks{top});
    return {top, log1p(at_least(s.a + (s.b - 1), V(0)))};
  }

  struct Cost {
    enum { kSums = 1 };
    Mass mass;
    Logs log;

    // A class with no mass may have a probability of 0.
    V operator()(Terms<V> t) const { return select(mass(t) == 0, V(0), mass(t) * (0 - log(t))); }
    Sums<V> step(Sums<V> s, Terms<V> t) const { return {s.a + (*this)(t), s.b, s.c}; }
  };

  template <class Row> static V forward(Row row, Mass mass) { return row.sum(Cost{mass, logs(row)}).a; }

  struct TargetGradient {
    Logs log;
    V kept;
    V g;
    V operator()(Terms<V> t) const {
      return select(t.weight == 0 || kept == 0, V(0), log(t) * t.weight * (-kept * g));
    }
  };
};

}  // namespace formula
}  // namespace tops
