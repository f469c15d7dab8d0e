// One sample's cross_entropy, as passes over a Row of normalise.h. Its Terms are a class's logit, its target
// if that is a probability, its weight, and as `bias` its number.
#pragma once

namespace tops {
namespace formula {

template <class V> struct CrossEntropy {
  // A class's weight times its smoothed target.
  struct Mass {
    V label;  // negative if the targets are probabilities
    V kept;   // of the target
    V even;   // what smoothing gives to every class

    V operator()(Terms<V> t) const {
      return t.weight * fma(select(label < 0, t.g, select(t.bias == label, V(1), V(0))), kept, even);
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

  struct PowersAndMasses {
    enum { kSums = 2 };
    Mass mass;
    ExpBelow<V> power;
    Sums<V> step(Sums<V> s, Terms<V> t) const { return {s.a + power(t), s.b + mass(t), s.c}; }
  };
  struct Gradient {
    PowersAndMasses terms;
    V factor;
    V g;
    V operator()(Terms<V> t) const { return g * fma(terms.power(t), factor, -terms.mass(t)); }
  };

  template <class Row> static void backward(Row row, Mass mass, V g) {
    const PowersAndMasses terms = {mass, {peak<V>(row)}};
    const Sums<V> s = row.sum(terms);
    row.write(Gradient{terms, select(s.a == 0, V(0), s.b / s.a), g});
  }

  struct TargetGradient {
    Logs log;
    V factor;
    V operator()(Terms<V> t) const { return log(t) * t.weight * factor; }
  };

  template <class Row> static void backward_target(Row row, Mass mass, V g) {
    row.share(TargetGradient{logs(row), -mass.kept * g});
  }
};

}  // namespace formula
}  // namespace tops
