// Softmax and the norms, as passes over one row. Needs exponential.h and metrics.h.
//
// A target supplies the Row. Whatever it returns is the same in every lane, unless each lane has a row of its
// own. Such a Row overloads `usually`, and computes the unusual rows again by themselves.
//
//   length()      how many elements it has
//   sum(p)        the Sums that p.step makes of its Terms, of which p uses the first `kSums`
//   greatest(f)   the greatest f(terms); it may pass over a NaN
//   front(f)      the Pair that f makes of its first Terms
//   rarely(f)     calls f(row), which a target may keep out of line so as not to slow the usual passes
//   with(f)       the row with f(terms) as its x, which a target may keep instead of computing it again
//   share(f)      gives f(terms) to the weight's gradient, if that is wanted
//   write(f)      writes f(terms) as the result, if `writes()` says that there is one
#pragma once

namespace tops {
namespace formula {

// One element of each operand. For the gradient of a softmax, x is the forward's output.
template <class V> struct Terms { V x, g, weight, bias; };

// Whether the row takes the usual way, for which the condition is `holds`.
template <class Row, class Mask> bool usually(Row /*row*/, Mask holds) { return any(holds); }

struct Plain {
  enum { kSums = 1 };
  template <class V> V operator()(Terms<V> t) const { return t.x; }
  template <class V> Sums<V> step(Sums<V> s, Terms<V> t) const { return {s.a + t.x, s.b, s.c}; }
};

// What a softmax subtracts from a row: its maximum. A row of -inf stays as it is, and so has no weight
// anywhere.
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

  // Returns the sum of the powers.
  template <class Row> static V normalise(Row row) {
    const auto powers = row.with(ExpBelow<V>{peak<V>(row)});
    const V total = powers.sum(Plain()).a;
    powers.write(Times{select(total == 0, V(0), 1 / total)});
    return total;
  }

  template <class Row> static void forward(Row row, V /*eps*/) { normalise(row); }

  // If `Masks`, an element with no weight is left out whatever its g is, which changes no other bit.
  template <bool Masks> struct Weighted {
    enum { kSums = 1 };
    Sums<V> step(Sums<V> s, Terms<V> t) const {
      return {fma(t.x, Masks ? select(t.x == 0, V(0), t.g) : V(t.g), s.a), s.b, s.c};
    }
  };
  struct Gradient {
    V mean;
    V operator()(Terms<V> t) const { return t.x * (t.g - mean); }
  };
  struct MaskedGradient {
    V mean;
    V operator()(Terms<V> t) const {
      const V halved = t.x * (t.g * 0.5f - mean * 0.5f);
      return select(t.x == 0, V(0), select(isinf(t.g - mean), 2 * halved, Gradient{mean}(t)));
    }
  };

  template <class Row> static void backward(Row row, V /*eps*/) {
    const V mean = row.sum(Weighted<false>()).a;
    // Then every g is finite, and so is its difference from the mean.
    if (usually(row, abs(mean) < 1e30f)) return row.write(Gradient{mean});
    row.write(MaskedGradient{row.sum(Weighted<true>()).a});
  }
};

template <class V> struct LogSoftmax {
  // The elements that equal the maximum are counted apart, since adding their exp(0) = 1 would swallow a
  // small sum of the rest.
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

  // The output's gradient g. Where the result is -inf, a g that is not finite counts as 0.
  static V upstream(Terms<V> t) { return select(t.x == V::lowest() && !isfinite(t.g), V(0), t.g); }

  struct Totals {
    enum { kSums = 2 };
    Sums<V> step(Sums<V> s, Terms<V> t) const { return {s.a + t.g, s.b + t.x, s.c}; }
  };
  struct Gradient {
    Sums<V> totals;
    V operator()(Terms<V> t) const { return select(totals.b == 0, V(0), fma(-t.x, totals.a, t.g)); }
  };

  // For g whose plain sum is not finite. These take the result itself as x.
  struct MaskedTotal {
    enum { kSums = 1 };
    V unit;
    Sums<V> step(Sums<V> s, Terms<V> t) const { return {s.a + upstream(t) * unit, s.b, s.c}; }
  };
  struct MaskedGradient {
    V unit;
    V total;
    V operator()(Terms<V> t) const {
      return select(t.x == V::lowest(), upstream(t), fma(-exp(t.x), total, t.g * unit) / unit);
    }
  };

  template <class Row> static void backward(Row row, V /*eps*/) {
    const auto shares = row.with(ExpBelow<V>{V(0)});
    const Sums<V> totals = shares.sum(Totals());
    if (usually(row, isfinite(totals.a) || totals.b == 0)) return shares.write(Gradient{totals});
    V unit = 1;
    V total = row.sum(MaskedTotal{unit}).a;
    if (any(!isfinite(total))) {
      unit = two_to(-1 - exponent(row.length()));
      total = row.sum(MaskedTotal{unit}).a;
    }
    row.write(MaskedGradient{unit, total});
  }
};

template <class V> V inverse_root(V x) { return select(x == 0, V(0), 1 / sqrt(x)); }

// Divides by sqrt(eps + the mean square), after subtracting the mean if it `Centres`.
template <class V, bool Centres> struct Standardise {
  // The moments of x times `scale`, which is a power of two. The mean is centre + rest.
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

  // The variance is summed around a guess of the mean, and cancels unless that is within a standard deviation
  // of the true one. The first guess, 0, usually is. A second errs by a few ULPs, and a third is the float
  // nearest to the mean, so that no element is nearer.
  template <class Row> static Moments moments(Row row, V scale, V eps) {
    Moments m = {scale, V(0), V(0), V(0)};
    for (int guess = 1;; ++guess) {
      const Sums<V> s = row.sum(m);
      m.rest = Centres ? s.b / row.length() : V(0);
      m.variance = at_least(s.a / row.length() - m.rest * m.rest, V(0));
      const auto is_off = m.rest * m.rest > m.variance + eps * scale * scale;
      if (guess == 3 || !any(is_off)) return m;
      m.centre = select(is_off, m.centre + m.rest, m.centre);
    }
  }

  struct Magnitude {
    V operator()(Terms<V> t) const { return abs(t.x); }
  };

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
      const V padded_variance = m.variance + eps * scale * scale;
      const auto is_lost = scale == 1 && !PowerSum::in_range(Sums<V>{padded_variance, V(0), V(0)});
      if (any(is_lost)) {
        const V limit = V::kBits == 32 ? 126 : 1022;
        const V power = scaled(maximum(row.greatest(Magnitude()), sqrt(eps))).power;
        scale = select(is_lost, two_to(-at_most(at_least(power, -limit), limit)), scale);
        if (any(is_lost && scale != 1)) continue;
      }
      const V gain = inverse_root(padded_variance);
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

  // The gradient is what remains of the upstream gradient, g weight, when its mean and its projection on x
  // are subtracted. Where little remains, that cancels. Then a line in x is fitted to it and subtracted
  // first, with twice the digits. The line's own contribution is known: its intercept has none, and its slope
  // contributes only the fraction eps / (variance + eps).
  struct Residual {
    enum { kSums = Centres ? 2 : 1 };
    Standard standard;
    V power;  // of two, by which g weight is divided
    Wide<V> intercept;
    V line_slope;  // by the standardised x

    Wide<V> upstream(Terms<V> t) const {
      if (!any(power != 0)) return two_product(t.g, t.weight);
      const Scaled<V> g = scaled(t.g);
      const Scaled<V> weight = scaled(t.weight);
      return two_product(plain(Scaled<V>{g.fraction, at_most(g.power + weight.power - power, V(0))}),
                         weight.fraction);
    }
    V of(Terms<V> t) const {
      const Wide<V> offset = two_sum(t.x * standard.m.scale, -standard.m.centre);
      return plus(plus(upstream(t), negated(intercept)), times(offset, -line_slope * standard.gain)).high;
    }
    Sums<V> step(Sums<V> s, Terms<V> t) const {
      const V residual = of(t);
      return {fma(residual, standard.of(t.x), s.a), s.b + residual, s.c};
    }
    Pair<V> operator()(Terms<V> t) const { return {upstream(t).high, upstream(t).low}; }
  };
  struct RefinedGradient {
    Residual residual;
    V along;
    V mean;
    Scaled<V> slope;
    V operator()(Terms<V> t) const {
      const V rest = fma(-residual.standard.of(t.x), along, residual.of(t) - mean);
      return plain(Scaled<V>{rest * slope.fraction, slope.power + residual.power});
    }
  };
  struct UpstreamExponent {
    V operator()(Terms<V> t) const {
      return select(t.g == 0 || t.weight == 0, V::lowest(), scaled(t.g).power + scaled(t.weight).power);
    }
  };

  template <class Row> static void write_refined(Row row, Standard found, V eps, bool rescales) {
    const V power = rescales ? row.greatest(UpstreamExponent()) : V(0);
    Residual residual = {found, select(isfinite(power), power, V(0)), {V(0), V(0)}, V(0)};
    if (Centres) {
      // So a row of equal upstream gradients leaves exactly 0.
      const Pair<V> first = row.front(residual);
      residual.intercept = {first.x, first.y};
    }
    const Moments m = found.m;
    for (int fits = 0;; ++fits) {
      const Sums<V> s = row.sum(residual);
      const V along = s.a / row.length();
      const V mean = Centres ? s.b / row.length() : V(0);
      if (fits == 2 || !any(along != 0 || mean != 0)) {
        const V of_eps = eps * m.scale * m.scale * found.gain * found.gain;
        const auto is_flat = m.variance == 0;
        const Scaled<V> slope =
            times(scaled(select(is_flat, found.slope, found.gain)), scaled(select(is_flat, V(1), m.scale)));
        return row.write(RefinedGradient{residual, along - residual.line_slope * of_eps, mean, slope});
      }
      residual.line_slope = residual.line_slope + along;
      residual.intercept = plus(residual.intercept, Wide<V>{mean - along * found.gain * m.rest, V(0)});
    }
  }

  struct Refinement {
    Standard found;
    V eps;
    V size;
    template <class Row> void operator()(Row row) const {
      write_refined(row, found, eps, !any(size > 1e-18f && size < 1e18f));
    }
  };
  struct UpstreamAndStandardised {
    Standard standard;
    Pair<V> operator()(Terms<V> t) const { return {t.g * t.weight, standard.of(t.x)}; }
  };

  template <class Row> static void backward(Row row, V eps) {
    const Standard found = standard(row, eps);
    row.share(Share{found});
    if (!row.writes()) return;
    const Sums<V> s = row.sum(Projections{found});
    const V along = s.a / row.length();
    const V mean = Centres ? s.b / row.length() : V(0);
    // If a whole row cancels, its first element does.
    const Pair<V> first = row.front(UpstreamAndStandardised{found});
    const V taken = abs(mean) + abs(along) * (1 + abs(first.y));
    const auto cancels = 64 * abs(first.x - mean - along * first.y) < taken;
    const V size = taken + abs(first.x);
    // A steep slope would magnify what a tiny upstream gradient loses to underflow. Rows of zeros are common,
    // and stay fast.
    const V steepest = select(size < 1e-30f, select(size == 0, V(1e6f), V(1)), V::highest());
    const auto is_in_range = size < 1e18f && found.slope > 1e-30f && found.slope < steepest;
    if (usually(row, is_in_range && !cancels)) return row.write(Gradient{found, along, mean});
    row.rarely(Refinement{found, eps, size});
  }
};

// batch_norm with its statistics given.
struct ByGivenVariance {
  template <class V> static V gain(V variance, V eps) {
    const V share = select(isinf(variance + eps), V(0.5f), V(1));
    return share * inverse_root(variance * share * share + eps * share * share);
  }

  template <class V> static V forward(V x, V mean, V gain, V weight, V bias) {
    const V factor = gain * weight;
    const V product = (x - mean) * factor;
    const auto is_lost = !isfinite(product) || (abs(factor) < V::smallest_normal() && weight != 0);
    if (!any(is_lost)) return product + bias;
    const V share = select(isinf(x - mean), V(0.5f), V(1));
    const Scaled<V> whole =
        times(scaled(x * share - mean * share), times(scaled(gain / share), scaled(weight)));
    return select(is_lost, plain(whole), product) + bias;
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
