// Kernels that read or write by index, and those that count. None touches a place that is out of range.
#pragma once

namespace tops {
namespace gpu {

inline bool check_place(int64_t place, TOPS_CONSTANT const IndexArgs& args,
                        TOPS_THREAD const Buffers& buffers) {
  if (is_inside(place, args.extent)) return true;
  *array_at<uint32_t>(buffers, IndexArgs::kFault) = kIndexOutOfRange;
  return false;
}

// The dense side is the output, and the table is x.
template <class T, class Index, int Rank> struct Take {
  using Args = IndexArgs;
  using P = Port<T, kStrided>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const Offsets<Index, 3> offsets = locate<Rank, 3>(args.nest, Index(self.in_grid()));
    const int64_t index = array_at<int64_t>(buffers, Args::kIndices)[offsets.at[Args::kIndices]];
    const int64_t place = wrapped_index(index, args.extent);
    if (!check_place(place, args, buffers)) return;
    const Operand table = {buffers.at[Args::kTable], args.formats[Args::kTable]};
    store_one<P>(Operand{buffers.at[Args::kDense], args.formats[Args::kDense]}, offsets.at[Args::kDense],
                 load_one<T, P>(table, offsets.at[Args::kTable] + place * args.stride));
  }
};

// As a reduction of an element and all the values that are meant for it.
struct Last {
  TOPS_BASED_ON(Statistic);
  template <class V> static Sums<V> step(Sums<V> s, V x, V /*y*/, Slice<V>) { return {x, s.b, s.c}; }
  template <class V> static Sums<V> merge(Sums<V>, Sums<V> later) { return later; }
};

// The dense side is the values, and the table is the output. The indices have been sorted, so the thread that
// has the first of several equal ones applies them all, in their own order.
template <class M, class W, class Values, class Out> struct Scatter {
  using Args = IndexArgs;
  using V = LaneOf<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE Sums<V> term(V x) { return M::step(M::template start<V>(), x, x, Slice<V>{}); }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const Offsets<int64_t, 4> offsets = locate<0, 4>(args.nest, self.in_grid());
    TOPS_GLOBAL const SortEntry* sorted =
        array_at<SortEntry>(buffers, Args::kIndices) + offsets.at[Args::kIndices];
    const uint64_t place = sorted[0].major;
    if ((offsets.at[Args::kPlace] > 0 && sorted[-1].major == place) || !check_place(place, args, buffers))
      return;
    const Operand values = {buffers.at[Args::kDense], args.formats[Args::kDense]};
    const Operand out = {buffers.at[Args::kTable], args.formats[Args::kTable]};
    const int64_t target = offsets.at[Args::kTable] + int64_t(place) * args.stride;
    Sums<V> sums = term(load_one<W, Out>(out, target));
    for (int64_t n = 0; n < args.length - offsets.at[Args::kPlace] && sorted[n].major == place; ++n) {
      const int64_t offset = offsets.at[Args::kDense] + int64_t(sorted[n].minor) * args.dense_step;
      sums = M::merge(sums, term(load_one<W, Values>(values, offset)));
    }
    store_one<Out>(out, target, M::finish(sums, Slice<V>{}));
  }
};

// x is a row-major mask, and the ranks are its running sums.
struct WriteCoordinates {
  using Args = CountArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    int64_t place = self.in_grid();
    if (place >= args.count || array_at<uint8_t>(buffers, Args::kX)[place] == 0) return;
    const int64_t column = array_at<int64_t>(buffers, Args::kRanks)[place] - 1;
    for (int axis = 0; axis < args.nest.rank; place /= args.nest.axes[axis++].extent) {
      const int64_t row = args.nest.rank - 1 - axis;
      array_at<int64_t>(buffers, Args::kOut)[row * args.found + column] = place % args.nest.axes[axis].extent;
    }
  }
};

// Blocks take turns at several copies of the bins, so that fewer threads meet at one.
template <class X> struct CountInBins {
  using Args = CountArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE Float64 bound(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                                   int end) {
    return load_one<Float64, AnyPort>(Operand{buffers.at[end], args.formats[end]}, int64_t(0)).value;
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const Bins bins =
        Bins::between(bound(args, buffers, Args::kLow), bound(args, buffers, Args::kHigh), args.bins);
    const Operand x = {buffers.at[Args::kX], args.formats[Args::kX]};
    const int64_t bin = bins.of(load_one<Float64, X>(x, locate<0, 1>(args.nest, self.in_grid()).at[0]).value);
    if (bin == args.bins) return;
    // Metal adds only 32 bits at once, so the carry is added apart.
    TOPS_GLOBAL uint32_t* words =
        array_at<uint32_t>(buffers, Args::kOut) + 2 * (self.block % args.copies * args.bins + bin);
    if (native::atomic_add(words, 1) == 0xffffffffu) native::atomic_add(words + 1, 1);
  }
};

}  // namespace gpu
}  // namespace tops
