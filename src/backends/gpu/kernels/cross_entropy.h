// cross_entropy. A warp or a block has one sample, as for a softmax.
#pragma once

namespace tops {
namespace gpu {

template <class W, class Ports> struct ClassifyRows {
  using Args = LossArgs;
  using V = Lane<W>;
  using Shared = WarpResults<V>;
  using Formula = CrossEntropy<V>;
  using Row = TeamRow<W, Ports, Plain>;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const int64_t index = self.in_grid() / args.rows.team;
    if (index >= args.rows.count) return;
    const Row row = {
        self, &args.rows, &buffers, &shared, locate<0, NormArgs::kOperands>(args.rows.rows, index), {}};
    const Offsets<int64_t, 2> own = locate<0, 2>(args.samples, index);
    const Operand each = {buffers.at[Args::kEach], args.formats[1]};
    TOPS_GLOBAL V* divisors = array_at<V>(buffers, Args::kDivisor);

    int64_t label = -1;
    if (args.has_labels)
      label =
          load_one<int64_t, AnyPort>(Operand{buffers.at[Args::kLabels], args.formats[0]}, own.at[0]).value;
    const bool is_ignored = args.has_labels && label == args.ignored;
    const bool is_bad = args.has_labels && !is_ignored && !is_inside(label, args.rows.width);
    if (is_bad) *array_at<uint32_t>(buffers, Args::kFault) = kIndexOutOfRange;
    const bool counts = !is_ignored && !is_bad;
    const typename Formula::Mass mass = {V(label), parameter_in<W>(args.kept), parameter_in<W>(args.even)};

    if (args.task == Args::kGradients) {
      if (!counts) return row.write(typename Formula::Zero());
      V g = AnyFloat<W>::load(each, own.at[1]);
      if (args.is_mean) g = g / V(divisors[0].value);
      if (args.rows.shares) Formula::backward_target(row, mass, g);
      if (row.writes()) Formula::backward(row, mass, g);
      return;
    }
    V loss = 0;
    if (counts && args.task == Args::kLosses) {
      const typename Formula::Cost cost = {mass, Formula::logs(row)};
      loss = args.has_labels && mass.even == 0 ? cost(row.terms(label)) : V(row.sum(cost).a);
    }
    if (row.first() != 0) return;
    if (args.task == Args::kLosses) AnyFloat<W>::store(each, own.at[1], loss);
    if (args.is_mean) divisors[index] = !counts ? V(0) : args.has_labels ? V(row.terms(label).weight) : V(1);
  }
};

}  // namespace gpu
}  // namespace tops
