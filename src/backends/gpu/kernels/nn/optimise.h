// An optimiser's step. A thread takes several elements, over which it spreads the cost of the settings.
#pragma once

namespace tops {
namespace gpu {

// An output goes through the port of the input that it replaces, whose type it has. With a third state, that
// and the first are updated in place, and the third has the buffer of the old first.
template <template <class> class Formula, class W, int Rank, class Param, class First, class Second,
          class Grad>
struct Optimise {
  using Args = StepArgs;
  using V = LaneOf<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };
  enum { kHasThird = Formula<V>::kHasThird };

  struct Element {
    TOPS_CONSTANT const Args& args;
    TOPS_THREAD const Buffers& buffers;
    Offsets<int64_t, Args::kOperands> offsets;

    template <class P> TOPS_INLINE V read(int n) const {
      return load_one<W, P>(Operand{buffers.at[n], args.formats[n]}, offsets.at[n]);
    }
    template <class P> TOPS_INLINE void write(int n, V value) const {
      if (args.formats[n].is_constant == 0)
        store_one<P>(Operand{buffers.at[n], args.formats[n]}, offsets.at[n], value);
    }
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const Element first = {args, buffers, {}};
    Settings<V> settings;
    settings.lr = first.template read<AnyPort>(Args::kLr);
    settings.step = first.template read<AnyPort>(Args::kStep);
    // Every thread finds the same, so nothing is written. Scalars have been checked already.
    if (!(isfinite(settings.lr) && settings.lr >= 0 && isfinite(settings.step) && settings.step >= 1)) {
      *array_at<uint32_t>(buffers, Args::kFault) = kBadStepNumber;
      return;
    }
    TOPS_UNROLL for (int n = 0; n < kMaxSettings; ++n) {
      settings.at[n] = {parameter_in<W>(args.values[n]), parameter_in<W>(args.rests[n])};
    }
    const Formula<V> optimiser = Formula<V>::with(settings);
    int64_t i = int64_t(self.block) * (Args::kEach * kThreads) + self.index;
    for (int n = 0; n < Args::kEach && i < args.count; ++n, i += kThreads) {
      const Element e = {args, buffers, locate<Rank, Args::kOperands>(args.nest, i)};
      const OptimiserState<V> old = {e.template read<Param>(Args::kParam),
                                     e.template read<First>(kHasThird ? Args::kNewFirst : Args::kFirst),
                                     e.template read<Second>(Args::kSecond),
                                     kHasThird ? e.template read<AnyPort>(Args::kFirst) : V(0)};
      const OptimiserState<V> next = optimiser.apply(old, e.template read<Grad>(Args::kGrad));
      e.template write<Param>(Args::kNewParam, next.param);
      e.template write<First>(Args::kNewFirst, next.first);
      e.template write<Second>(Args::kNewSecond, next.second);
      if (kHasThird) e.template write<AnyPort>(Args::kFirst, next.third);
    }
  }
};

}  // namespace gpu
}  // namespace tops
