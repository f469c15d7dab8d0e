// This folder holds the kernels that index, count and sort. Those in this file read or write by index, or
// count. None touches an element that is out of range.
//
//   sort.h, radix.h   a bitonic sort for short lines; radix sort and radix select for long ones
//   search.h          a binary search
//   lists.h           a list of entries for each row
//
// Where an index stands for a contiguous row, a thread moves `Width` neighbouring elements at once.
//
// The host (gpu/indexing/indexing.cpp) names the gather of a large problem like this:
//
//   instance("Take", type_name(moved_as(out.dtype)), index_name(most), rank_argument(nest), width, unroll)
#pragma once

namespace tops {
namespace gpu {

inline bool check_index(int64_t element, TOPS_CONSTANT const IndexArgs& args,
                        TOPS_THREAD const Buffers& buffers) {
  if (is_inside(element, args.extent)) return true;
  *array_at<uint32_t>(buffers, IndexArgs::kFault) = kIndexOutOfRange;
  return false;
}

template <class P, int Width, class Index>
TOPS_INLINE Pack<typename P::Stored, Width> fetch_side(TOPS_CONSTANT const IndexArgs& args,
                                                       TOPS_THREAD const Buffers& buffers, int side,
                                                       Index offset) {
  return P::template fetch<Width>(Operand{buffers.at[side], args.formats[side]}, offset, Index(1));
}

template <class P, int Width, class Index, class V>
TOPS_INLINE void store_side(TOPS_CONSTANT const IndexArgs& args, TOPS_THREAD const Buffers& buffers, int side,
                            Index offset, TOPS_THREAD const V* values) {
  P::template store<Width>(Operand{buffers.at[side], args.formats[side]}, offset, Index(1), values, false);
}

// The table is the operand that is indexed, and the dense side is the one that is walked in order. Here the
// table is x and the dense side is the output. Each thread loads `Unroll` packs before it writes any.
template <class T, class Index, int Rank, int Width, int Unroll> struct Take {
  using Args = IndexArgs;
  using P = Port<T, kPacked>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const Index first = Index(self.block) * (Unroll * kThreads) + self.index;
    Offsets<Index, 3> offsets[Unroll];
    int64_t elements[Unroll];
    TOPS_UNROLL for (int u = 0; u < Unroll; ++u) {
      offsets[u] = locate<Rank, 3>(args.nest, least<Index>(first + u * kThreads, Index(args.count) - 1));
      const int64_t index = array_at<int64_t>(buffers, Args::kIndices)[offsets[u].at[Args::kIndices]];
      elements[u] = wrapped_index(index, args.extent);
    }
    Pack<T, Width> packs[Unroll];
    TOPS_UNROLL for (int u = 0; u < Unroll; ++u) {
      const int64_t element = is_inside(elements[u], args.extent) ? elements[u] : 0;
      packs[u] = fetch_side<P, Width>(args, buffers, Args::kTable,
                                      offsets[u].at[Args::kTable] + element * args.stride);
    }
    TOPS_UNROLL for (int u = 0; u < Unroll; ++u) {
      if (first + u * kThreads >= Index(args.count) || !check_index(elements[u], args, buffers)) continue;
      LaneOf<T> values[Width];
      TOPS_UNROLL for (int n = 0; n < Width; ++n) values[n] = P::template lane<T>(packs[u].at[n], Format{});
      store_side<P, Width>(args, buffers, Args::kDense, offsets[u].at[Args::kDense], values);
    }
  }
};

// For the scatters the dense side is the values, and the table is the output. Each line's indices have been
// sorted, so the values for one element form a run, in their own order, and one thread writes that element.
template <class Index> struct SortedLine {
  Index line;
  Index position;
  Index dense;  // the offsets at which the line starts
  Index table;
  TOPS_GLOBAL const Index* elements;  // in the table; one that is out of range is the table's extent
  TOPS_GLOBAL const Index* sources;   // along the dense side
};

template <class Index>
TOPS_INLINE SortedLine<Index> sorted_line(Thread self, TOPS_CONSTANT const IndexArgs& args,
                                          TOPS_THREAD const Buffers& buffers) {
  const Index item = Index(self.in_grid());
  const Index step = divide(item, args.inner_lines);
  const Index outer = divide(step, args.positions);
  const Index line = item + (outer - step) * Index(args.inner_lines.extent);
  const Offsets<Index, 3> start = locate<0, 3>(args.nest, line);
  return {line,
          step - outer * Index(args.positions.extent),
          start.at[IndexArgs::kDense],
          start.at[IndexArgs::kTable],
          array_at<Index>(buffers, IndexArgs::kIndices) + start.at[IndexArgs::kIndices],
          array_at<Index>(buffers, IndexArgs::kSources) + start.at[IndexArgs::kIndices]};
}

// The thread at the end of a run writes its value.
template <class Values, class Out, class Index, int Width> struct Scatter {
  using Args = IndexArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const SortedLine<Index> own = sorted_line<Index>(self, args, buffers);
    const Index element = own.elements[own.position];
    if (own.position + 1 < Index(args.length) && own.elements[own.position + 1] == element) return;
    if (!check_index(element, args, buffers)) return;
    const auto pack = fetch_side<Values, Width>(
        args, buffers, Args::kDense, own.dense + own.sources[own.position] * Index(args.dense_step));
    Lane<uint64_t> values[Width];
    TOPS_UNROLL for (int n = 0; n < Width; ++n) {
      values[n] = Values::template lane<uint64_t>(pack.at[n], args.formats[Args::kDense]);
    }
    store_side<Out, Width>(args, buffers, Args::kTable, own.table + element * Index(args.stride), values);
  }
};

// The thread at the start of a run adds all its values. So that a long run takes few steps, earlier launches
// total its pieces of 64 values, of 64 such pieces, and so on. Pieces are counted from the run's start, so
// the other runs change no bit. A piece covers one multiple of its length, and that says which thread totals
// it and where that goes.
template <class M, class W, class Values, class Out, class Index, int Width> struct ScatterAdd {
  using Args = IndexArgs;
  using V = LaneOf<W>;
  using Line = SortedLine<Index>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1, kAtOnce = Width > 4 ? 2 : 4 };

  static TOPS_INLINE bool holds(TOPS_CONSTANT const Args& args, Line own, Index position, Index element) {
    return position >= 0 && position < Index(args.length) && own.elements[position] == element;
  }

  static TOPS_INLINE TOPS_GLOBAL Slot<Sums<V>>* totals_of(TOPS_CONSTANT const Args& args,
                                                          TOPS_THREAD const Buffers& buffers, Line own,
                                                          int level, Index start) {
    const int64_t number = args.first_pieces[level] + ((start - 1) >> level * kRunPieceBits) + 1;
    return array_at<Slot<Sums<V>>>(buffers, Args::kTotals) + (number * args.lines + own.line) * Width;
  }

  // Adds the values for `element` from `start` on, as far as `end`, in pieces of up to `level`.
  static TOPS_INLINE void add_run(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                                  Line own, Index element, Index start, Index end, int level,
                                  TOPS_THREAD Sums<V>* sums) {
    if (!holds(args, own, start + (1 << kRunPieceBits) - 1, element)) level = 0;
    TOPS_ROLLED for (; level > 0; --level) {
      const Index size = Index(1) << level * kRunPieceBits;
      TOPS_ROLLED for (; size <= end - start && own.elements[start + size - 1] == element; start += size) {
        TOPS_GLOBAL const Slot<Sums<V>>* totals = totals_of(args, buffers, own, level, start);
        TOPS_UNROLL for (int n = 0; n < Width; ++n) sums[n] = M::merge(sums[n], from_slot(totals[n]));
      }
    }
    TOPS_ROLLED for (bool goes_on = true; goes_on; start += kAtOnce) {
      bool is_own[kAtOnce];
      Pack<typename Values::Stored, Width> packs[kAtOnce] = {};
      TOPS_UNROLL for (int u = 0; u < kAtOnce; ++u) {
        const Index position = least<Index>(start + u, end - 1);
        const Index offset = own.dense + own.sources[position] * Index(args.dense_step);
        is_own[u] = own.elements[position] == element && start + u < end;
        if (is_own[u]) packs[u] = fetch_side<Values, Width>(args, buffers, Args::kDense, offset);
      }
      TOPS_UNROLL for (int u = 0; u < kAtOnce; ++u) {
        if (is_own[u]) add<Values>(packs[u], args.formats[Args::kDense], sums);
      }
      goes_on = is_own[kAtOnce - 1];
    }
  }

  template <class P>
  static TOPS_INLINE void add(Pack<typename P::Stored, Width> pack, Format format,
                              TOPS_THREAD Sums<V>* sums) {
    TOPS_UNROLL for (int n = 0; n < Width; ++n) {
      sums[n] = M::step(sums[n], P::template lane<W>(pack.at[n], format), V(0), Slice<V>{});
    }
  }

  // The start of the whole piece of `size` that covers `position`, or -1.
  static TOPS_INLINE Index piece_at(TOPS_CONSTANT const Args& args, Line own, Index position, Index size) {
    const Index element = own.elements[position];
    if (!holds(args, own, position - size / 2, element) && !holds(args, own, position + size / 2, element))
      return -1;
    Index first = 0;
    for (Index last = position; first < last;) {
      const Index middle = (first + last) / 2;
      const bool is_before = own.elements[middle] < element;
      first = is_before ? middle + 1 : first;
      last = is_before ? last : middle;
    }
    const Index start = first + ((position - first) & -size);
    return holds(args, own, start + size - 1, element) ? start : -1;
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const Line own = sorted_line<Index>(self, args, buffers);
    const Index size = args.writes ? 1 : Index(1) << args.level * kRunPieceBits;
    const Index start = args.writes ? own.position : piece_at(args, own, own.position * size, size);
    if (start < 0) return;
    const Index element = own.elements[start];
    if (args.writes && (holds(args, own, start - 1, element) || !check_index(element, args, buffers))) return;

    const Index target = own.table + element * Index(args.stride);
    Pack<typename Out::Stored, Width> before = {};
    if (args.writes) before = fetch_side<Out, Width>(args, buffers, Args::kTable, target);
    Sums<V> sums[Width];
    TOPS_UNROLL for (int n = 0; n < Width; ++n) sums[n] = M::template start<V>();
    add_run(args, buffers, own, element, start, args.writes ? Index(args.length) : start + size,
            args.level - 1, sums);
    if (!args.writes) {
      TOPS_GLOBAL Slot<Sums<V>>* totals = totals_of(args, buffers, own, args.level, start);
      TOPS_UNROLL for (int n = 0; n < Width; ++n) totals[n] = to_slot(sums[n]);
      return;
    }
    add<Out>(before, args.formats[Args::kTable], sums);
    V results[Width];
    TOPS_UNROLL for (int n = 0; n < Width; ++n) results[n] = M::finish(sums[n], Slice<V>{});
    store_side<Out, Width>(args, buffers, Args::kTable, target, results);
  }
};

// x is a row-major mask, and the ranks are its running sums.
struct WriteCoordinates {
  using Args = CountArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    int64_t element = self.in_grid();
    if (element >= args.count || array_at<uint8_t>(buffers, Args::kX)[element] == 0) return;
    const int64_t column = array_at<int64_t>(buffers, Args::kRanks)[element] - 1;
    for (int axis = 0; axis < args.nest.rank; element /= args.nest.axes[axis++].extent) {
      const int64_t row = args.nest.rank - 1 - axis;
      array_at<int64_t>(buffers, Args::kOut)[row * args.found + column] =
          element % args.nest.axes[axis].extent;
    }
  }
};

// Blocks are dealt out over several copies of the bins, so that fewer atomics contend.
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
