// This folder holds the kernels that reduce and scan. This file computes sums and metrics along slices.
//
//   passes.h           the one or three passes that a metric makes over a pair of slices
//   scan.h, prefix.h   running sums and products; prefix sums over a warp and over a block
//
// A slice is cut into leaves, and a few threads (workers) share each: worker w takes every so-many-th group
// of terms, and the workers' sums are merged pairwise. If a slice has several leaves their sums go to memory,
// as the terms of the next launch. That order depends on the slice alone, so other slices and alignment
// change no bit.
//
// The host (gpu/reduce/driver.cpp) names the kernel like this:
//
//   instance("Reduce", metric_.name, type_name(metric_.working_type), terms, out, kept_rank,
//            across ? "true" : "false")
#pragma once

namespace tops {
namespace gpu {

// A worker's share of a leaf: groups that start at first, first + step, ... below end.
template <class Index> struct Share {
  Index first;
  Index step;
  Index end;
};

// The elements of x, through port X. fusion/fused_kernel.h has another source.
template <class X> struct TermSource {
  template <int N> using Fetched = Pack<typename X::Stored, N>;
  enum { kAtOnce = 16 };

  TOPS_CONSTANT const ReduceArgs& args;
  TOPS_THREAD const Buffers& buffers;

  template <int N, class Index> TOPS_INLINE Fetched<N> fetch(Index offset) const {
    return X::template fetch<N>(Operand{buffers.at[ReduceArgs::kX], args.formats[ReduceArgs::kX]}, offset,
                                Index(args.reduced.strides[0][0]));
  }

  template <class W, class Run> TOPS_INLINE LaneOf<W> lane(TOPS_THREAD const Run& run, int n) const {
    return X::template lane<W>(run.at[n], args.formats[ReduceArgs::kX]);
  }
};

// Terms from the operands, in groups of `Width` that are fetched `Run` at a time.
template <class W, class X, class Y, class I, int Rank, int Width, int Run> struct ElementTerms {
  using V = LaneOf<W>;
  using Index = I;
  enum { kWidth = Width, kDepth = kLeafDepth };

  static Index run_start(Index first, Share<Index> share, int run) {
    return first + run * Run / Width * share.step + run * Run % Width;
  }

  template <class M, bool IsUsual>
  static TOPS_INLINE Sums<V> fold(TOPS_CONSTANT const ReduceArgs& args, TOPS_THREAD const Buffers& buffers,
                                  Offsets<Index, 3> start, Index /*slice*/, Share<Index> share,
                                  Slice<V> slice) {
    // Several elements are loaded at once, unless reading one is a call.
    enum {
      kGroups = IsUsual && Rank != 0 ? TermSource<X>::kAtOnce / Width : 1,
      kRuns = kGroups * Width / Run
    };
    const TermSource<X> x = {args, buffers};
    const Operand y = {buffers.at[ReduceArgs::kY], args.formats[ReduceArgs::kY]};
    Sums<V> sums = M::template start<V>();
    TOPS_ROLLED for (Index first = share.first; first < share.end; first += kGroups * share.step) {
      typename TermSource<X>::template Fetched<Run> xs[kRuns] = {};
      Pack<typename Y::Stored, Run> ys[kRuns] = {};
      TOPS_UNROLL for (int n = 0; n < kRuns; ++n) {
        const Index index = run_start(first, share, n);
        if (index >= share.end) continue;
        const Offsets<Index, 2> offsets = locate<Rank, 2>(args.reduced, index);
        xs[n] = x.template fetch<Run>(start.at[ReduceArgs::kX] + offsets.at[0]);
        ys[n] = Y::template fetch<Run>(y, start.at[ReduceArgs::kY] + offsets.at[1],
                                       Index(args.reduced.strides[0][1]));
      }
      TOPS_UNROLL for (int n = 0; n < kRuns * Run; ++n) {
        if (run_start(first, share, n / Run) >= share.end) continue;
        sums = M::step(sums, x.template lane<W>(xs[n / Run], n % Run),
                       Y::template lane<W>(ys[n / Run].at[n % Run], y.format), slice);
      }
    }
    return sums;
  }
};

// Terms that are the sums of an earlier launch's leaves.
template <class W> struct PartTerms {
  using V = LaneOf<W>;
  using Index = int64_t;
  enum { kWidth = 1, kDepth = kMergeDepth };

  template <class M, bool IsUsual>
  static TOPS_INLINE Sums<V> fold(TOPS_CONSTANT const ReduceArgs& args, TOPS_THREAD const Buffers& buffers,
                                  Offsets<Index, 3>, Index slice, Share<Index> share, Slice<V>) {
    TOPS_GLOBAL const Sums<V>* parts = array_at<Sums<V>>(buffers, ReduceArgs::kPartsIn) + slice * args.terms;
    Sums<V> sums = M::template start<V>();
    for (Index n = share.first; n < share.end; n += share.step) sums = M::merge(sums, parts[n]);
    return sums;
  }
};

// With `Across`, neighbouring threads have neighbouring slices, and a leaf's workers meet in shared memory.
// Otherwise they are neighbours in a warp.
template <class Metric, class W, class Terms, class Out, int KeptRank, bool Across> struct Reduce {
  using Args = ReduceArgs;
  using V = LaneOf<W>;
  using Index = typename Terms::Index;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  struct Shared {
    Slot<Sums<V>> sums[Across ? int(kThreads) : 1];
    Votes votes;
  };

  struct Leaf {
    Thread self;
    TOPS_CONSTANT const Args& args;
    TOPS_THREAD const Buffers& buffers;
    TOPS_SHARED Shared& shared;
    Offsets<Index, 3> start;
    Index slice;
    Share<Index> share;

    // Every worker gets the leaf's sums.
    template <class M, bool IsUsual> TOPS_INLINE Sums<V> fold(Slice<V> constants) const {
      Sums<V> sums = Terms::template fold<M, IsUsual>(args, buffers, start, slice, share, constants);
      for (int distance = 1; distance < 1 << args.worker_bits; distance *= 2) {
        sums = M::merge(sums, partner<M>(sums, distance));
      }
      return sums;
    }

    template <class M> TOPS_INLINE Sums<V> partner(Sums<V> sums, int distance) const {
      if (!Across) {
        return {exchange(sums.a, distance), M::kSums > 1 ? exchange(sums.b, distance) : V(0),
                M::kSums > 2 ? exchange(sums.c, distance) : V(0)};
      }
      shared.sums[self.index] = to_slot(sums);
      native::barrier();
      sums = from_slot(shared.sums[self.index ^ (distance * (kThreads >> args.worker_bits))]);
      native::barrier();
      return sums;
    }

    TOPS_INLINE bool any(bool vote) const {
      return Across ? any_in_block<kThreads>(self, vote, shared.votes) : native::any_in_warp(vote);
    }
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const int workers = 1 << args.worker_bits;
    const int per_block = kThreads >> args.worker_bits;
    const int worker = Across ? self.index / per_block : self.index & (workers - 1);
    const Index item = Index(self.block) * per_block +
                       (Across ? self.index & (per_block - 1) : self.index >> args.worker_bits);
    const Index slices = Index(args.slices);
    const Index leaves = Index(args.leaves);
    // Threads past the last leaf repeat it, since the others wait for them.
    const Index own = least<Index>(item, slices * leaves - 1);
    const Index slice = leaves == 1 ? own : Across ? own % slices : own / leaves;
    const Index number = leaves == 1 ? 0 : Across ? own / slices : own % leaves;
    const bool writes = worker == 0 && item == own;

    const Index first = number * workers * Terms::kDepth;
    const Share<Index> share = {first + worker * Terms::kWidth, workers * Terms::kWidth,
                                least<Index>(first + workers * Terms::kDepth, Index(args.terms))};
    const Leaf leaf = {self, args, buffers, shared, locate<KeptRank, 3>(args.kept, slice), slice, share};
    TOPS_GLOBAL Reduced<V>* state = array_at<Reduced<V>>(buffers, Args::kState) + slice;
    Reduced<V> reduced = unscaled(no_sums<V>());
    if (args.first_pass != kFirstPass) reduced = *state;
    const V parameter = parameter_in<W>(args.parameter);

    TOPS_ROLLED for (int pass = args.first_pass; pass <= args.last_pass; ++pass) {
      const bool wanted = Passes<Metric>::wants(reduced, pass);
      if (pass != kFirstPass && !leaf.any(wanted)) break;
      const Sums<V> sums = Passes<Metric>::fold(leaf, Slice<V>{parameter, V(0), reduced.units}, pass);
      if (leaves > 1 && writes) array_at<Sums<V>>(buffers, Args::kPartsOut)[slice * leaves + number] = sums;
      if (wanted) reduced = Passes<Metric>::take(reduced, sums, pass);
    }
    if (leaves > 1 || !writes) return;
    const Slice<V> whole = {parameter, V(Index(args.length)), reduced.units};
    const bool is_last = args.last_pass == Passes<Metric>::kLast;
    if (args.writes_state)
      *state =
          Reduced<V>{is_last ? Metric::summary(reduced.sums, whole) : Sums<V>(reduced.sums), reduced.units};
    if (!args.writes_out) return;
    store_one<Out>(Operand{buffers.at[Args::kOut], args.formats[Args::kOut]}, leaf.start.at[Args::kOut],
                   Metric::finish(reduced.sums, whole));
  }
};

}  // namespace gpu
}  // namespace tops
