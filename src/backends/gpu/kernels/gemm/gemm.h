// This folder holds a GEMM whose inner operation is any metric: every row of x against every row of y, a tile
// for each block.
//
//   rows.h    a matrix operand, and the order in which a pair of rows is summed
//   tiles.h   the main loop for one tile, which conv and attention use too
//
// The epilogue gets N neighbouring pairs at a time, as put<M, W, N>(args, buffers, i, first j, pairs, a mask
// of the valid ones). Its skips() can leave a whole tile out.
//
// The host (gpu/gemm/gemm.cpp) names the kernel with a TileShape and an epilogue, such as a MatrixEpilogue:
//
//   instance("PairwiseGemm", problem.names(may_pack), shape, cascade_levels(problem), t.unroll, epilogue)
#pragma once

namespace tops {
namespace gpu {

// Loads the rows of a matrix to side S of a tile, four elements at a time.
template <class W, class P, class S> struct MatrixLoader {
  using V = LaneOf<W>;
  enum { kThreads = S::kThreads, kRows = S::kRows, kRun = S::kRun };
  enum { kPacksInRow = S::kDepth / 4, kPacks = (kRows * kPacksInRow + kThreads - 1) / kThreads };

  Matrix matrix;
  int self;
  V tiny;
  bool has_tiny;  // whether an element was nonzero and below that
  int64_t starts[kPacks];
  Pack<typename P::Stored, 4> packs[kPacks];

  // Rows past the last repeat it.
  TOPS_INLINE void open(int64_t first, int64_t rows) {
    TOPS_UNROLL for (int n = 0; n < kPacks; ++n) {
      starts[n] = least<int64_t>(first + (self + n * kThreads) / kPacksInRow, rows - 1) * matrix.row_stride;
    }
  }

  bool has_pack(int n) const {
    return (n + 1) * kThreads <= kRows * kPacksInRow || self + n * kThreads < kRows * kPacksInRow;
  }

  // Elements past the last are zeros.
  TOPS_INLINE void fetch(int64_t first, int64_t width) {
    const int64_t k = first + self % kPacksInRow * 4;
    TOPS_UNROLL for (int n = 0; n < kPacks; ++n) {
      packs[n] = Pack<typename P::Stored, 4>{};
      if (!has_pack(n)) continue;
      if (P::kIsPacked && k < width)
        packs[n] = P::template fetch<4>(matrix.operand, starts[n] + k, int64_t(1));
      TOPS_UNROLL for (int e = 0; e < (P::kIsPacked ? 0 : 4); ++e) {
        if (k + e >= width) continue;
        packs[n].at[e] =
            P::template fetch<1>(matrix.operand, starts[n] + (k + e) * matrix.column_stride, int64_t(0))
                .at[0];
      }
    }
  }

  TOPS_INLINE void put(TOPS_SHARED typename S::Stage& stage) {
    TOPS_UNROLL for (int n = 0; n < kPacks; ++n) {
      if (!has_pack(n)) continue;
      const int row = (self + n * kThreads) / kPacksInRow;
      TOPS_UNROLL for (int e = 0; e < 4; ++e) {
        const V value = P::template lane<W>(packs[n].at[e], matrix.operand.format);
        stage.at[self % kPacksInRow * 4 + e][row / kRun].at[row % kRun] = to_slot(value);
        has_tiny = has_tiny | (value != 0 && abs(value) < tiny);
      }
    }
  }
};

// The squared norms of one side's rows, for the cosines, whose tiles then need only x.y.
template <class S, int Levels> struct SquaredNorms {
  using V = typename S::V;
  enum { kEach = (S::kRows + S::kThreads - 1) / S::kThreads };
  Sums<V> chunks[kEach];
  Cascade<Dot, V, Levels> totals[kEach];

  TOPS_INLINE void clear() {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      chunks[n] = no_sums<V>();
      totals[n].clear();
    }
  }

  TOPS_INLINE void step(TOPS_SHARED const typename S::Stage& stage, int self, Slice<V> slice) {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      const int row = self + n * S::kThreads;
      if (row >= S::kRows) continue;
      TOPS_UNROLL for (int k = 0; k < S::kDepth; ++k) {
        const V value = from_slot(stage.at[k][row / S::kRun].at[row % S::kRun]);
        chunks[n] = Dot::step(chunks[n], value, value, slice);
      }
    }
  }

  TOPS_INLINE void end_chunk(int64_t count) {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      totals[n].add(chunks[n], count);
      chunks[n] = no_sums<V>();
    }
  }

  TOPS_INLINE void publish(TOPS_SHARED Slot<V>* norms, int self) const {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      if (self + n * S::kThreads < S::kRows) norms[self + n * S::kThreads] = to_slot(totals[n].total().a);
    }
  }
};

template <class S> struct SquaredNorms<S, 0> {
  void clear() {}
  void step(TOPS_SHARED const typename S::Stage&, int, Slice<typename S::V>) {}
  void end_chunk(int64_t) {}
  void publish(TOPS_SHARED Slot<typename S::V>*, int) const {}
};

// An observer that sums both sides' squared norms, on different threads if there are enough.
template <class XSide, class YSide, int Levels> struct BothSquaredNorms {
  int self;
  Slice<typename XSide::V> slice;
  SquaredNorms<XSide, Levels> x;
  SquaredNorms<YSide, Levels> y;

  int y_thread() const { return YSide::kThreads - 1 - self; }

  TOPS_INLINE void step(TOPS_SHARED const typename XSide::Stage& xs,
                        TOPS_SHARED const typename YSide::Stage& ys) {
    x.step(xs, self, slice);
    y.step(ys, y_thread(), slice);
  }

  TOPS_INLINE void end_chunk(int64_t count) {
    x.end_chunk(count);
    y.end_chunk(count);
  }
};

template <class M, class W, class X, class Y, class Shape, int Levels, int Unroll, class Epilogue>
struct PairwiseGemm {
  using Args = GemmArgs;
  using V = LaneOf<W>;
  enum { kThreads = Shape::kThreads, kResidentBlocks = Shape::kResident };
  enum { kRows = Shape::kRows, kColumns = Shape::kColumns, kIsCosine = M::kSums == 3 };
  using Own = ThreadTile<typename Choose<kIsCosine, Dot, M>::Type, W, Shape, Levels, Unroll>;
  using XSide = typename Own::XSide;
  using YSide = typename Own::YSide;

  struct Shared {
    typename Own::Stages stages;
    Slot<V> x_norms[kIsCosine ? int(XSide::kRows) : 1];
    Slot<V> y_norms[kIsCosine ? int(YSide::kRows) : 1];
    Votes votes;
  };

  struct Work {
    int64_t first_i;
    int64_t first_j;
    Own tile;
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    // Blocks that run together share rows of y, which is the larger set in a search.
    const uint32_t bands = uint32_t((args.pairs.x.rows + XSide::kRows - 1) / XSide::kRows);
    Work work;
    work.first_i = int64_t(self.block % bands) * XSide::kRows;
    work.first_j = int64_t(self.block / bands) * YSide::kRows;
    if (Epilogue::skips(args, work.first_i, work.first_j + YSide::kRows)) return;
    const bool has_tiny = fold(self.index, work, args.pairs, buffers, shared);
    // That barrier also publishes the norms.
    const bool trusts_zeros = M::kRescales && !any_in_block<Shape::kThreads>(self, has_tiny, shared.votes);
    uint64_t redo = put_in_range(work, args, buffers, shared, trusts_zeros);
    TOPS_ROLLED for (int n = 0; M::kRescales && redo != 0; ++n, redo >>= 1) {
      if ((redo & 1) == 0) continue;
      const int64_t i = work.first_i + work.tile.row(n / kColumns);
      const int64_t j = work.first_j + work.tile.column(n % kColumns);
      const Reduced<V> pair = reduce_pair<M, W, X, Y>(args.pairs, buffers, i, j);
      Epilogue::template put<M, W, 1>(args, buffers, i, j, &pair, 1);
    }
  }

  // Returns whether this thread copied an element that is near enough to zero to underflow.
  static TOPS_INLINE bool fold(int self, TOPS_THREAD Work& work, TOPS_CONSTANT const PairArgs& args,
                               TOPS_THREAD const Buffers& buffers, TOPS_SHARED Shared& shared) {
    const Slice<V> slice = slice_of<W>(args, {V(1), V(1)});
    const V tiny = parameter_in<W>(args.tiny);
    MatrixLoader<W, X, XSide> x = {matrix_at(buffers, kPairX, args.x), self, tiny, false, {}, {}};
    MatrixLoader<W, Y, YSide> y = {matrix_at(buffers, kPairY, args.y), self, tiny, false, {}, {}};
    BothSquaredNorms<XSide, YSide, kIsCosine ? Levels : 0> norms = {self, slice, {}, {}};
    x.open(work.first_i, args.x.rows);
    y.open(work.first_j, args.y.rows);
    norms.x.clear();
    norms.y.clear();
    work.tile.clear(self);
    work.tile.fold(x, y, args.width, shared.stages, slice, norms);
    norms.x.publish(shared.x_norms, self);
    norms.y.publish(shared.y_norms, norms.y_thread());
    return x.has_tiny | y.has_tiny;
  }

  // Returns a bit for each of the thread's pairs that must be summed again.
  static TOPS_INLINE uint64_t put_in_range(TOPS_THREAD const Work& work, TOPS_CONSTANT const Args& args,
                                           TOPS_THREAD const Buffers& buffers, TOPS_SHARED Shared& shared,
                                           bool trusts_zeros) {
    const int rows = int(least<int64_t>(XSide::kRows, args.pairs.x.rows - work.first_i));
    const int columns = int(least<int64_t>(YSide::kRows, args.pairs.y.rows - work.first_j));
    uint64_t redo = 0;
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      const int row = work.tile.row(r);
      if (row >= rows) continue;
      TOPS_UNROLL for (int c = 0; c < kColumns; c += YSide::kRun) {
        const int column = work.tile.column(c);
        Reduced<V> run[YSide::kRun];
        uint32_t in_range = 0;
        TOPS_UNROLL for (int n = 0; n < YSide::kRun; ++n) {
          Sums<V> sums = work.tile.totals[r][c + n].total();
          if (kIsCosine)
            sums = {sums.a, from_slot(shared.x_norms[row]), from_slot(shared.y_norms[column + n])};
          run[n] = unscaled(sums);
          in_range |= uint32_t(Passes<M>::in_range(sums, trusts_zeros)) << n;
        }
        const uint32_t inside = column < columns ? (1u << least<int>(YSide::kRun, columns - column)) - 1 : 0;
        redo |= uint64_t(inside & ~in_range) << (r * kColumns + c);
        Epilogue::template put<M, W, YSide::kRun>(args, buffers, work.first_i + row, work.first_j + column,
                                                  run, inside & in_range);
      }
    }
    return redo;
  }
};

// Runs a PairwiseGemm on each of a batch of problems.
template <class Each> struct Batched {
  using Args = BatchArgs;
  using Shared = typename Each::Shared;
  enum { kThreads = Each::kThreads, kResidentBlocks = Each::kResidentBlocks };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const uint32_t blocks = uint32_t(args.blocks);
    const Offsets<int64_t, 3> start = locate<0, 3>(args.batches, int64_t(self.block / blocks));
    Buffers own = buffers;
    TOPS_UNROLL for (int n = 0; n < 3; ++n) own.at[n] += start.at[n] * args.sizes[n];
    Each::run(Thread{self.block % blocks, self.index}, args.each, own, shared);
  }
};

// Adding zero clears the sign of a sum that underflowed, so that equal values rank as equal.
template <class M, class W>
TOPS_INLINE LaneOf<W> value_of_pair(TOPS_CONSTANT const PairArgs& args, Reduced<LaneOf<W>> pair) {
  return M::finish(pair.sums, slice_of<W>(args, pair.units)) + 0;
}

template <class Out> struct MatrixEpilogue {
  static bool skips(TOPS_CONSTANT const GemmArgs&, int64_t /*first_i*/, int64_t /*end_j*/) { return false; }

  template <class M, class W, int N>
  static TOPS_INLINE void put(TOPS_CONSTANT const GemmArgs& args, TOPS_THREAD const Buffers& buffers,
                              int64_t i, int64_t j, TOPS_THREAD const Reduced<LaneOf<W>>* pairs,
                              uint32_t which) {
    const Matrix out = matrix_at(buffers, kPairOut, args.out);
    LaneOf<W> values[N];
    TOPS_UNROLL for (int n = 0; n < N; ++n) values[n] = value_of_pair<M, W>(args.pairs, pairs[n]);
    if (Out::kIsPacked && which == (1u << N) - 1) {
      Out::template store<N>(out.operand, i * out.row_stride + j, int64_t(1), values, false);
      return;
    }
    TOPS_UNROLL for (int n = 0; n < N; ++n) {
      if ((which >> n & 1) != 0) store_one<Out>(out.operand, out.offset(i, j + n), values[n]);
    }
  }
};

struct StatisticsEpilogue {
  static bool skips(TOPS_CONSTANT const GemmArgs&, int64_t /*first_i*/, int64_t /*end_j*/) { return false; }

  template <class M, class W, int N>
  static TOPS_INLINE void put(TOPS_CONSTANT const GemmArgs& args, TOPS_THREAD const Buffers& buffers,
                              int64_t i, int64_t j, TOPS_THREAD const Reduced<LaneOf<W>>* pairs,
                              uint32_t which) {
    TOPS_GLOBAL Reduced<LaneOf<W>>* to =
        array_at<Reduced<LaneOf<W>>>(buffers, kPairStatistics) + i * args.pairs.y.rows + j;
    TOPS_UNROLL for (int n = 0; n < N; ++n) {
      if ((which >> n & 1) != 0) to[n] = pairs[n];
    }
  }
};

}  // namespace gpu
}  // namespace tops
