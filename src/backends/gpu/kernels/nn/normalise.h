// Softmax and the norms, as the policies that row_kernel.h describes. They do not branch on data, so rows can
// share a warp, and the pieces of a row are independent. A row that needs a branch falls back on
// formula/normalise.h.
#pragma once

namespace tops {
namespace gpu {

template <class W> struct NormContext {
  using Args = NormArgs;
  Lane<W> eps;

  template <class Row>
  static TOPS_INLINE NormContext of(TOPS_CONSTANT const Args& args, TOPS_THREAD const Row&) {
    return {parameter_in<W>(args.eps)};
  }
};

// The factor that rescales a sum of exp(x - old maximum) to a new, higher maximum.
template <class V, int N> TOPS_INLINE V rescale_factor(RowSummary<V, N> from, V peak) {
  return quick_exp(from.guess - peak);
}

template <class W> struct SoftmaxPolicy {
  using V = Lane<W>;
  using Context = NormContext<W>;
  using Centre = AtMax;
  enum { kSums = 1, kTakesExp = 1, kHasFallback = 0 };
  using Totals = Accumulators<V, kSums>;

  static Totals step(Totals s, Terms<V> t, V, Context) { return {{s.at[0] + t.x}}; }
  static Totals moved(RowSummary<V, kSums> from, V peak) {
    return {{from.sums.at[0] * rescale_factor(from, peak)}};
  }

  template <class Row>
  static TOPS_INLINE Outcome<typename Softmax<V>::Times> finish(RowSummary<V, kSums> s,
                                                                TOPS_THREAD const Row&, Context, bool) {
    return {{select(s.sums.at[0] == 0, V(0), 1 / s.sums.at[0])}, true};
  }
};

template <class W> struct SoftmaxGradientPolicy {
  using V = Lane<W>;
  using Context = NormContext<W>;
  using Centre = AtZero;
  enum { kSums = 1, kTakesExp = 0, kHasFallback = 1 };
  using Totals = Accumulators<V, kSums>;

  static Totals step(Totals s, Terms<V> t, V, Context) { return {{fma(t.x, t.g, s.at[0])}}; }
  static Totals moved(RowSummary<V, kSums> from, V) { return from.sums; }

  template <class Row>
  static TOPS_INLINE Outcome<typename Softmax<V>::Gradient> finish(RowSummary<V, kSums> s,
                                                                   TOPS_THREAD const Row&, Context, bool) {
    return {{s.sums.at[0]}, abs(s.sums.at[0]) < 1e30f};
  }

  template <class Row> static TOPS_INLINE void general(Row row, Context context) {
    Softmax<V>::backward(row, context.eps);
  }
};

// The first two sums of a policy that needs log_softmax: the exponentials of the elements below the maximum,
// and the count of those equal to it. As in LogSoftmax, keeping them apart lets log1p keep its digits.
struct LogSumExpSums {
  template <class V, int N> static TOPS_INLINE Accumulators<V, N> step(Accumulators<V, N> s, V x, V peak) {
    const bool is_peak = x - peak == 0;
    s.at[0] = s.at[0] + select(is_peak, V(0), quick_exp(x - peak));
    s.at[1] = s.at[1] + select(is_peak, V(1), V(0));
    return s;
  }

  template <class V, int N> static TOPS_INLINE Accumulators<V, N> moved(RowSummary<V, N> from, V peak) {
    if (from.guess == peak) return from.sums;
    from.sums.at[0] = (from.sums.at[0] + from.sums.at[1]) * rescale_factor(from, peak);
    from.sums.at[1] = 0;
    return from.sums;
  }

  template <class V, int N> static TOPS_INLINE typename LogSoftmax<V>::Lowered logs(RowSummary<V, N> s) {
    return {s.centre, log1p(at_least(s.sums.at[0] + (s.sums.at[1] - 1), V(0)))};
  }
};

template <class W> struct LogSoftmaxPolicy {
  using V = Lane<W>;
  using Context = NormContext<W>;
  using Centre = AtMax;
  enum { kSums = 2, kTakesExp = 0, kHasFallback = 0 };
  using Totals = Accumulators<V, kSums>;

  static Totals step(Totals s, Terms<V> t, V peak, Context) { return LogSumExpSums::step(s, t.x, peak); }
  static Totals moved(RowSummary<V, kSums> from, V peak) { return LogSumExpSums::moved(from, peak); }

  template <class Row>
  static TOPS_INLINE Outcome<typename LogSoftmax<V>::Lowered> finish(RowSummary<V, kSums> s,
                                                                     TOPS_THREAD const Row&, Context, bool) {
    return {LogSumExpSums::logs(s), true};
  }
};

template <class W> struct LogSoftmaxGradientPolicy {
  using V = Lane<W>;
  using Context = NormContext<W>;
  using Centre = AtZero;
  enum { kSums = 2, kTakesExp = 1, kHasFallback = 1 };
  using Totals = Accumulators<V, kSums>;

  static Totals step(Totals s, Terms<V> t, V, Context) { return {{s.at[0] + t.g, s.at[1] + t.x}}; }
  static Totals moved(RowSummary<V, kSums> from, V) { return from.sums; }

  template <class Row>
  static TOPS_INLINE Outcome<typename LogSoftmax<V>::Gradient> finish(RowSummary<V, kSums> s,
                                                                      TOPS_THREAD const Row&, Context, bool) {
    return {{{s.sums.at[0], s.sums.at[1], V(0)}}, isfinite(s.sums.at[0]) || s.sums.at[1] == 0};
  }

  template <class Row> static TOPS_INLINE void general(Row row, Context context) {
    LogSoftmax<V>::backward(row, context.eps);
  }
};

// The first two sums of a norm: of the squares of the offsets from the centre, and of the offsets.
template <class V, bool Centres> struct Deviations {
  using Standard = typename Standardise<V, Centres>::Standard;

  static V offset(V x, V centre) { return Centres ? x - centre : V(x); }

  template <int N> static TOPS_INLINE Accumulators<V, N> step(Accumulators<V, N> s, V d) {
    s.at[0] = fma(d, d, s.at[0]);
    if (Centres) s.at[1] = s.at[1] + d;
    return s;
  }

  template <int N> static TOPS_INLINE Accumulators<V, N> moved(RowSummary<V, N> from, V centre) {
    if (!Centres) return from.sums;
    const V shift = from.centre - centre;
    const V offsets = fma(from.count, shift, from.sums.at[1]);
    from.sums.at[0] = fma(shift, from.sums.at[1] + offsets, from.sums.at[0]);
    from.sums.at[1] = offsets;
    return from.sums;
  }

  // The fast path holds (`is_usual`) if the variance does not cancel, and is in range.
  template <int N> static TOPS_INLINE Outcome<Standard> standard(RowSummary<V, N> s, V length, V eps) {
    const V rest = Centres ? s.sums.at[1] / length : V(0);
    const V variance = at_least(s.sums.at[0] / length - rest * rest, V(0));
    const V variance_and_eps = variance + eps;
    const V gain = 1 / sqrt(variance_and_eps);
    return {{{V(1), s.centre, rest, variance}, gain, gain},
            rest * rest <= variance_and_eps && PowerSum::in_range(Sums<V>{variance_and_eps, V(0), V(0)})};
  }
};

template <class W, bool Centres> struct NormPolicy {
  using V = Lane<W>;
  using Context = NormContext<W>;
  using Centre = typename Choose<Centres, AtMean, AtZero>::Type;
  using Stats = Deviations<V, Centres>;
  enum { kSums = Centres ? 2 : 1, kTakesExp = 0, kHasFallback = 1 };
  using Totals = Accumulators<V, kSums>;

  static Totals step(Totals s, Terms<V> t, V centre, Context) {
    return Stats::step(s, Stats::offset(t.x, centre));
  }
  static Totals moved(RowSummary<V, kSums> from, V centre) { return Stats::moved(from, centre); }

  template <class Row>
  static TOPS_INLINE Outcome<typename Stats::Standard> finish(RowSummary<V, kSums> s,
                                                              TOPS_THREAD const Row& row, Context context,
                                                              bool) {
    return Stats::standard(s, row.length(), context.eps);
  }

  template <class Row> static TOPS_INLINE void general(Row row, Context context) {
    Standardise<V, Centres>::forward(row, context.eps);
  }
};

// `grad` is g times the weight. With `ByRows` a row has one weight, which is left out of `grad`, so that the
// sums also give its gradient and the bias's.
template <class W, bool Centres, bool ByRows> struct NormGradientPolicy {
  using V = Lane<W>;
  using Context = NormContext<W>;
  using Centre = typename Choose<Centres, AtMean, AtZero>::Type;
  using Stats = Deviations<V, Centres>;
  using Formula = Standardise<V, Centres>;
  enum { kGradSum = Centres ? 2 : 1, kGradDotOffsets, kGradSquares, kSums, kTakesExp = 0, kHasFallback = 1 };
  using Totals = Accumulators<V, kSums>;

  struct Gradient {
    typename Stats::Standard standard;
    V along;
    V mean;
    V operator()(Terms<V> t) const {
      if (ByRows) t.weight = 1;
      return typename Formula::Gradient{standard, along, mean}(t);
    }
  };

  static TOPS_INLINE Totals step(Totals s, Terms<V> t, V centre, Context) {
    const V d = Stats::offset(t.x, centre);
    const V grad = ByRows ? V(t.g) : t.g * t.weight;
    s.at[kGradSum] = s.at[kGradSum] + grad;
    s.at[kGradDotOffsets] = fma(grad, d, s.at[kGradDotOffsets]);
    s.at[kGradSquares] = fma(grad, grad, s.at[kGradSquares]);
    return Stats::step(s, d);
  }

  static TOPS_INLINE Totals moved(RowSummary<V, kSums> from, V centre) {
    Totals s = Stats::moved(from, centre);
    if (Centres) s.at[kGradDotOffsets] = fma(from.centre - centre, s.at[kGradSum], s.at[kGradDotOffsets]);
    return s;
  }

  template <class Row>
  static TOPS_INLINE Outcome<Gradient> finish(RowSummary<V, kSums> s, TOPS_THREAD const Row& row,
                                              Context context, bool leads) {
    const Outcome<typename Stats::Standard> found = Stats::standard(s, row.length(), context.eps);
    typename Stats::Standard standard = found.function;
    const V grad_sum = s.sums.at[kGradSum];
    const V projection = fma(-standard.m.rest, grad_sum, s.sums.at[kGradDotOffsets]) * standard.gain;
    const V share = 1 / row.length();
    const V along = projection * share;
    const V mean = Centres ? grad_sum * share : V(0);

    // The gradient is `grad` less its mean and its projection on x. If that leaves under a 64th of the root
    // mean square of what is subtracted, too many digits have cancelled.
    const V taken = fma(along * along, 2 - standard.m.variance * standard.gain * standard.gain, mean * mean);
    const V whole = s.sums.at[kGradSquares] * share;
    const bool cancels = 4096 * (whole - taken) < taken;
    // A steep slope would magnify what underflow takes from a tiny gradient. Rows of zeros are common, and
    // stay fast.
    const bool is_zero = grad_sum == 0 && projection == 0 && standard.gain < 1e6f;
    bool is_usual =
        found.is_usual && !cancels && whole < 1e36f && isfinite(projection) && (whole > 1e-32f || is_zero);
    if (ByRows) {
      const V weight = row.terms(0).weight;
      standard.slope = standard.slope * weight;
      is_usual = is_usual && (weight == 0 || (abs(standard.slope) > 1e-30f && abs(standard.slope) < 1e18f));
      if (is_usual && leads) row.store_gradients(projection, grad_sum);
    }
    return {{standard, along, mean}, is_usual};
  }

  template <class Row> static TOPS_INLINE void general(Row row, Context context) {
    Formula::backward(row, context.eps);
  }
};

}  // namespace gpu
}  // namespace tops
