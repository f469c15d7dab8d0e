// cross_entropy, as the policies that row_kernel.h describes. A row is one sample. A class's mass is its
// weighted share of the target, and a sample is `Sparse` if all of its mass is on its label.
#pragma once

namespace tops {
namespace gpu {

// One sample's label and masses. `Labels` is the port of the labels.
template <class W, class Labels> struct Sample {
  using Args = LossArgs;
  using V = Lane<W>;

  TOPS_CONSTANT const Args* args;
  typename CrossEntropy<V>::Mass mass;
  int64_t label;

  template <class Row>
  static TOPS_INLINE Sample of(TOPS_CONSTANT const Args& args, TOPS_THREAD const Row& row) {
    int64_t label = -1;
    if (args.has_labels) label = load_one<int64_t, Labels>(row.operand(Args::kLabels), 0).value;
    return {&args, {V(label), parameter_in<W>(args.kept), parameter_in<W>(args.even)}, label};
  }

  // A label that is out of range is reported, and does not count.
  template <class Row> TOPS_INLINE bool counts(TOPS_THREAD const Row& row, bool leads) const {
    if (!args->has_labels) return true;
    if (label == args->ignored) return false;
    if (is_inside(label, args->rows.width)) return true;
    if (leads) *array_at<uint32_t>(*row.buffers, RowArgs::kFault) = kIndexOutOfRange;
    return false;
  }

  template <class Row> TOPS_INLINE Terms<V> at_label(TOPS_THREAD const Row& row) const {
    return row.terms(typename Row::Index(label));
  }

  template <class Row> TOPS_INLINE void store_weight(TOPS_THREAD const Row& row, bool is_counted) const {
    const V weight = !is_counted ? V(0) : args->has_labels ? V(at_label(row).weight) : V(1);
    array_at<Slot<V>>(*row.buffers, Args::kDivisor)[row.number] = to_slot(weight);
  }

  template <class Row> TOPS_INLINE void store_loss(TOPS_THREAD const Row& row, V loss) const {
    AnyFloat<W>::store(row.operand(Args::kEach), 0, loss);
  }

  template <class Row> TOPS_INLINE V loss_gradient(TOPS_THREAD const Row& row) const {
    const V g = AnyFloat<W>::load(row.operand(Args::kEach), 0);
    return args->is_mean ? g / from_slot(*array_at<Slot<V>>(*row.buffers, Args::kDivisor)) : V(g);
  }
};

// A thread leaves one sample's weight.
template <class L, class Labels> struct WeighSamples {
  using Args = LossArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.rows.count) return;
    const RowInMemory<L> row = RowInMemory<L>::at(args.rows, buffers, self.in_grid());
    const auto sample = Sample<typename L::W, Labels>::of(args, row);
    sample.store_weight(row, sample.counts(row, true));
  }
};

template <class W, class Labels, bool Sparse> struct LossPolicy {
  using V = Lane<W>;
  using Context = Sample<W, Labels>;
  using Centre = AtMax;
  using Cost = typename CrossEntropy<V>::Cost;
  // A gap is a class's mass times how far it lies below the peak.
  enum { kMasses = Sparse ? 0 : 2, kGaps, kSums, kTakesExp = 0, kHasFallback = !Sparse };
  using Totals = Accumulators<V, kSums>;

  static TOPS_INLINE Totals step(Totals s, Terms<V> t, V peak, Context sample) {
    if (!Sparse) {
      s.at[kMasses] = s.at[kMasses] + sample.mass(t);
      s.at[kGaps] = s.at[kGaps] + Cost{sample.mass, {peak, V(0)}}(t);
    }
    return LogSumExpSums::step(s, t.x, peak);
  }

  static TOPS_INLINE Totals moved(RowSummary<V, kSums> from, V peak) {
    Totals s = LogSumExpSums::moved(from, peak);
    if (!Sparse) s.at[kGaps] = fma(peak - from.centre, s.at[kMasses], s.at[kGaps]);
    return s;
  }

  template <class Row>
  static TOPS_INLINE Outcome<Plain> finish(RowSummary<V, kSums> s, TOPS_THREAD const Row& row, Context sample,
                                           bool leads) {
    if (!leads) return {{}, true};
    const bool counts = sample.counts(row, leads);
    const Cost cost = {sample.mass, LogSumExpSums::logs(s)};
    V loss = 0;
    if (counts)
      loss = Sparse ? cost(sample.at_label(row)) : fma(cost.log.rest, s.sums.at[kMasses], s.sums.at[kGaps]);
    sample.store_loss(row, loss);
    if (sample.args->is_mean) sample.store_weight(row, counts);
    return {{}, Sparse || isfinite(loss)};
  }

  template <class Row> static TOPS_INLINE void general(Row row, Context sample) {
    const V loss = CrossEntropy<V>::forward(row, sample.mass);
    if (row.team.member() == 0) sample.store_loss(row.row, loss);
  }
};

template <class W, class Labels, bool Sparse> struct LogitGradientPolicy {
  using V = Lane<W>;
  using Context = Sample<W, Labels>;
  using Centre = AtMax;
  enum { kMasses = Sparse ? 0 : 1, kMagnitudes = 2 * kMasses, kSums, kTakesExp = 1, kHasFallback = 0 };
  using Totals = Accumulators<V, kSums>;

  struct Gradient {
    typename CrossEntropy<V>::Mass mass;
    V total;  // of the masses
    V factor;
    V g;
    bool has_mass;  // else the sample is left out
    V operator()(Terms<V> t) const {
      const V own = Sparse ? select(t.bias == mass.label, total, V(0)) : mass(t);
      return select(has_mass, g * fma(t.x, factor, -own), V(0));
    }
  };

  static TOPS_INLINE Totals step(Totals s, Terms<V> t, V, Context sample) {
    s.at[0] = s.at[0] + t.x;
    if (Sparse) return s;
    s.at[kMasses] = s.at[kMasses] + sample.mass(t);
    s.at[kMagnitudes] = s.at[kMagnitudes] + abs(sample.mass(t));
    return s;
  }

  static TOPS_INLINE Totals moved(RowSummary<V, kSums> from, V peak) {
    from.sums.at[0] = from.sums.at[0] * rescale_factor(from, peak);
    return from.sums;
  }

  template <class Row>
  static TOPS_INLINE Outcome<Gradient> finish(RowSummary<V, kSums> s, TOPS_THREAD const Row& row,
                                              Context sample, bool leads) {
    const bool counts = sample.counts(row, leads);
    const V total = !counts ? V(0) : Sparse ? V(sample.at_label(row).weight) : V(s.sums.at[kMasses]);
    const V factor = select(s.sums.at[0] == 0, V(0), total / s.sums.at[0]);
    return {{sample.mass, total, factor, sample.loss_gradient(row),
             Sparse ? total != 0 : counts && s.sums.at[kMagnitudes] != 0},
            true};
  }
};

template <class W, class Labels> struct TargetGradientPolicy {
  using V = Lane<W>;
  using Context = Sample<W, Labels>;
  using Centre = AtMax;
  enum { kSums = 2, kTakesExp = 0, kHasFallback = 0 };
  using Totals = Accumulators<V, kSums>;

  static Totals step(Totals s, Terms<V> t, V peak, Context) { return LogSumExpSums::step(s, t.x, peak); }
  static Totals moved(RowSummary<V, kSums> from, V peak) { return LogSumExpSums::moved(from, peak); }

  template <class Row>
  static TOPS_INLINE Outcome<typename CrossEntropy<V>::TargetGradient> finish(RowSummary<V, kSums> s,
                                                                              TOPS_THREAD const Row& row,
                                                                              Context sample, bool) {
    return {{LogSumExpSums::logs(s), sample.mass.kept, sample.loss_gradient(row)}, true};
  }
};

}  // namespace gpu
}  // namespace tops
