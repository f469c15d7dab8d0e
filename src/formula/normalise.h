// Softmax and the norms, as passes over one row. Needs exponential.h and metrics.h.
//
// A target supplies the Row. Whatever it returns is the same in every lane.
//
//   length()      how many elements it has
//   sum(p)        the Sums that p.step makes of its Terms, of which p uses the first `kSums`
//   greatest(f)   the greatest f(terms); it may pass over a NaN
//   with(f)       the row with f(terms) as its x, which a target may keep instead of computing it again
//   share(f)      gives f(terms) to the weight's gradient, if that is wanted
//   write(f)      writes f(terms) as the result, if `writes()` says that there is one
#pragma once

namespace tops {
namespace formula {

// One element of each operand. For the gradient of a softmax, x is the forward's output.
template <class V> struct Terms { V x, g, weight, bias; };

struct Plain {
  enum { kSums = 1 };
  template <class V> V operator()(Terms<V> t) const { return t.x; }
  template <class V> Sums<V> step(Sums<V> s, Terms<V> t) const { return {s.a + t.x, s.b, s.c}; }
};

// What a softmax takes off a row. A row of -inf stays as it is, and so has no weight anywhere.
template <class V, class Row> V peak(Row row) {
  const V greatest = row.greatest(Plain());
  return select(greatest == V::lowest(), V(0), greatest);
}

template <class V> struct ExpBelow {
  V top;
  V operator()(Terms<V> t) const { return exp(t.x - top); }
};

template <class V> struct Softmax {
  struct Times {
    V factor;
    V operator()(Terms<V> t) const { return t.x * factor; }
  };

  template <class Row> static void forward(Row row, V /*eps*/) {
    const auto powers = row.with(ExpBelow<V>{peak<V>(row)});
    const V total = powers.sum(Plain()).a;
    powers.write(Times{select(total == 0, V(0), 1 / total)});
  }

  struct Weighted {
    enum { kSums = 1 };
    Sums<V> step(Sums<V> s, Terms<V> t) const { return {fma(t.x, t.g, s.a), s.b, s.c}; }
  };
  struct Gradient {
    V mean;
    V operator()(Terms<V> t) const { return t.x * (t.g - mean); }
  };

  template <class Row> static void backward(Row row, V /*eps*/) {
    row.write(Gradient{row.sum(Weighted()).a});
  }
};

template <class V> struct LogSoftmax {
  // The peaks are counted apart, since adding their 1 would swallow a small rest.
  struct RestAndPeaks {
    enum { kSums = 2 };
    V top;
    Sums<V> step(Sums<V> s, Terms<V> t) const {
      const V d = t.x - top;
      return {s.a + select(d == 0, V(0), exp(d)), s.b + select(d == 0, V(1), V(0)), s.c};
    }
  };
  struct Lowered {
    V top;
    V rest;
    V operator()(Terms<V> t) const { return t.x - top - rest; }
  };

  template <class Row> static void forward(Row row, V /*eps*/) {
    const V top = peak<V>(row);
    const Sums<V> s = row.sum(RestAndPeaks{top});
    row.write(Lowered{top, log1p(at_least(s.a + (s.b - 1), V(0)))});
  }

  struct Totals {
    enum { kSums = 2 };
    Sums<V> step(Sums<V> s, Terms<V> t) const { return {s.a + t.g, s.b + t.x, s.c}; }
  };
  struct Gradient {
    Sums<V> totals;
    V operator()(Terms<V> t) const { return select(totals.b == 0, V(0), fma(-t.x, totals.a, t.g)); }
  };

  template <class Row> static void backward(Row row, V /*eps*/) {
    const auto shares = row.with(ExpBelow<V>{V(0)});
    shares.write(Gradient{shares.sum(Totals())});
  }
};

// Divides by the root of eps plus the mean square, having taken off the mean if it `Centres`.
template <class V, bool Centres> struct Standardise {
  // Of x times `scale`, a power of two, the mean is centre + rest.
  struct Moments {
    enum { kSums = Centres ? 2 : 1 };
    V scale;
    V centre;
    V rest;
    V variance;

    V offset(V x) const { return Centres ? fma(x, scale, -centre) : x * scale; }
    Sums<V> step(Sums<V> s, Terms<V> t) const {
      const V d = offset(t.x);
      return {fma(d, d, s.a), s.b + d, s.c};
    }
  };

  // The variance cancels unless the centre is within a deviation of the mean. 0 mostly is. A second guess
  // errs by a few last places, and a third is the float nearest to the mean, so that no element is nearer.
  template <class Row> static Moments moments(Row row, V scale, V eps) {
    Moments m = {scale, V(0), V(0), V(0)};
    for (int guess = 1;; ++guess) {
      const Sums<V> s = row.sum(m);
      m.rest = Centres ? s.b / row.length() : V(0);
      m.variance = at_least(s.a / row.length() - m.rest * m.rest, V(0));
      if (guess == 3 || !any(m.rest * m.rest > m.variance + eps * scale * scale)) return m;
      m.centre = m.centre + m.rest;
    }
  }

  struct Magnitude {
    V operator()(Terms<V> t) const { return abs(t.x); }
  };

  static V inverse_root(V x) { return select(x == 0, V(0), 1 / sqrt(x)); }

  struct Standard {
    Moments m;
    V gain;
    V slope;  // the gain for x as it is

    V of(V x) const { return (Centres ? m.offset(x) - m.rest : m.offset(x)) * gain; }
    V operator()(Terms<V> t) const { return fma(of(t.x), t.weight, t.bias); }
  };

  template <class Row> static Standard standard(Row row, V eps) {
    for (V scale = 1;;) {
      const Moments m = moments(row, scale, eps);
      const V spread = m.variance + eps * scale * scale;
      if (any(scale == 1 && !PowerSum::in_range(Sums<V>{spread, V(0), V(0)}))) {
        const V limit = V::kBits == 32 ? 126 : 1022;
        const V power = scaled(maximum(row.greatest(Magnitude()), sqrt(eps))).power;
        scale = two_to(-at_most(at_least(power, -limit), limit));
        if (any(scale != 1)) continue;
      }
      const V gain = inverse_root(spread);
      return {m, gain, select(m.variance == 0, inverse_root(eps), gain * scale)};
    }
  }

  template <class Row> static void forward(Row row, V eps) { row.write(standard(row, eps)); }

  struct Share {
    Standard standard;
    V operator()(Terms<V> t) const { return t.g * standard.of(t.x); }
  };
  struct Projections {
    enum { kSums = Centres ? 2 : 1 };
    Standard standard;
    Sums<V> step(Sums<V> s, Terms<V> t) const {
      return {fma(t.g * t.weight, standard.of(t.x), s.a), s.b + t.g * t.weight, s.c};
    }
  };
  struct Gradient {
    Standard standard;
    V along;
    V mean;
    V operator()(Terms<V> t) const {
      return fma(-standard.of(t.x), along, fma(t.g, t.weight, -mean)) * standard.slope;
    }
  };

  template <class Row> static void backward(Row row, V eps) {
    const Standard found = standard(row, eps);
    row.share(Share{found});
    if (!row.writes()) return;
    const Sums<V> s = row.sum(Projections{found});
    row.write(Gradient{found, s.a / row.length(), Centres ? s.b / row.length() : V(0)});
  }
};

template <class V> using ByMeanSquare = Standardise<V, false>;
template <class V> using ByVariance = Standardise<V, true>;

}  // namespace formula
}  // namespace tops

#define TOPS_NORMALISATIONS(OP) \
  OP(Softmax, "softmax")        \
  OP(LogSoftmax, "log_softmax") \
  OP(ByMeanSquare, "rms_norm")  \
  OP(ByVariance, "layer_norm") OP(ByVariance, "group_norm") OP(ByVariance, "batch_norm")
