// Every row of x against every row of y.
//
// A block takes a tile of pairs. It copies a few elements of each of the tile's rows to shared memory, while
// the next few are on their way, and each thread keeps the sums of a small tile of its own in registers. A
// sink gets the pairs a run at a time, as put<M, W, N>(args, buffers, i, first j, pairs, a bit for each that
// counts).
#pragma once

namespace tops {
namespace gpu {

// Threads down and across a block, pairs down and across a thread, elements of a row in one stage, stages,
// and the blocks that should fit a multiprocessor.
template <int Down, int Across, int Rows, int Columns, int Depth, int Stages, int Resident> struct TileShape {
  enum { kDown = Down, kAcross = Across, kRows = Rows, kColumns = Columns };
  enum { kDepth = Depth, kStages = Stages, kResident = Resident };
};

// One side of a tile: `Each` rows for each of `Places` threads.
template <class W, class P, class Shape, int Places, int Each> struct Side {
  using V = LaneOf<W>;
  enum { kThreads = Shape::kDown * Shape::kAcross, kRows = Places * Each };
  // A thread's rows lie in runs of up to 16 bytes, so that a warp reads neighbouring ones.
  enum { kRun = Each * sizeof(V) < 16 ? Each : int(16 / sizeof(V)) };
  enum { kPacksInRow = Shape::kDepth / 4, kPacks = (kRows * kPacksInRow + kThreads - 1) / kThreads };

  // The spare run spreads an element's neighbours over the banks.
  struct Stage {
    Pack<V, kRun> at[Shape::kDepth][kRows / kRun + 1];
  };

  Matrix matrix;
  int self;
  int64_t starts[kPacks];
  Pack<typename P::Stored, 4> packs[kPacks];

  static int row_of(int place, int n) { return (n / kRun * Places + place) * kRun + n % kRun; }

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

  // Returns whether an element was nonzero and below `tiny`.
  TOPS_INLINE bool put(TOPS_SHARED Stage& stage, V tiny) const {
    bool found = false;
    TOPS_UNROLL for (int n = 0; n < kPacks; ++n) {
      if (!has_pack(n)) continue;
      const int row = (self + n * kThreads) / kPacksInRow;
      TOPS_UNROLL for (int e = 0; e < 4; ++e) {
        const V value = P::template lane<W>(packs[n].at[e], matrix.operand.format);
        stage.at[self % kPacksInRow * 4 + e][row / kRun].at[row % kRun] = value;
        found = found | (value != 0 && abs(value) < tiny);
      }
    }
    return found;
  }

  static TOPS_INLINE void get(TOPS_SHARED const Stage& stage, int k, int place, TOPS_THREAD V* values) {
    TOPS_UNROLL for (int first = 0; first < Each; first += kRun) {
      const Pack<V, kRun> run = stage.at[k][first / kRun * Places + place];
      TOPS_UNROLL for (int n = 0; n < kRun; ++n) values[first + n] = run.at[n];
    }
  }
};

// The squared lengths of one side's rows, for the cosines, whose tiles then need only x.y.
template <class S, int Levels> struct Lengths {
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

  template <int Depth>
  TOPS_INLINE void step(TOPS_SHARED const typename S::Stage& stage, int self, Slice<V> slice) {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      const int row = self + n * S::kThreads;
      if (row >= S::kRows) continue;
      TOPS_UNROLL for (int k = 0; k < Depth; ++k) {
        const V value = stage.at[k][row / S::kRun].at[row % S::kRun];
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

  TOPS_INLINE void publish(TOPS_SHARED V* lengths, int self) const {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      if (self + n * S::kThreads < S::kRows) lengths[self + n * S::kThreads] = totals[n].total().a;
    }
  }
};

template <class S> struct Lengths<S, 0> {
  void clear() {}
  template <int Depth> void step(TOPS_SHARED const typename S::Stage&, int, Slice<typename S::V>) {}
  void end_chunk(int64_t) {}
  void publish(TOPS_SHARED typename S::V*, int) const {}
};

// `Unroll` steps of the metric stand in a row.
template <class M, class W, class X, class Y, class Shape, int Levels, int Unroll, class Sink> struct Pairs {
  using Args = TileArgs;
  using V = LaneOf<W>;
  using XSide = Side<W, X, Shape, Shape::kDown, Shape::kRows>;
  using YSide = Side<W, Y, Shape, Shape::kAcross, Shape::kColumns>;
  enum { kThreads = Shape::kDown * Shape::kAcross, kResidentBlocks = Shape::kResident };
  enum { kRows = Shape::kRows, kColumns = Shape::kColumns, kIsCosine = M::kSums == 3 };
  using Summed = typename Choose<kIsCosine, Dot, M>::Type;

  struct Shared {
    typename XSide::Stage x[Shape::kStages];
    typename YSide::Stage y[Shape::kStages];
    V x_lengths[kIsCosine ? int(XSide::kRows) : 1];
    V y_lengths[kIsCosine ? int(YSide::kRows) : 1];
    Votes votes;
  };

  struct Tile {
    Thread self;
    int down;
    int across;
    int64_t first_i;
    int64_t first_j;
    Cascade<Summed, V, Levels> totals[kRows][kColumns];
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    // Blocks that run together share rows of y, which is the larger set in a search.
    const uint32_t bands = uint32_t((args.pairs.x.rows + XSide::kRows - 1) / XSide::kRows);
    Tile tile;
    tile.self = self;
    tile.down = self.index / Shape::kAcross;
    tile.across = self.index % Shape::kAcross;
    tile.first_i = int64_t(self.block % bands) * XSide::kRows;
    tile.first_j = int64_t(self.block / bands) * YSide::kRows;
    if (Sink::skips(args, tile.first_i, tile.first_j + YSide::kRows)) return;
    const bool has_tiny = fold(tile, args.pairs, buffers, shared);
    // That barrier also publishes the lengths.
    const bool trusts_zeros = M::kRescales && !any_in_block<kThreads>(self, has_tiny, shared.votes);
    uint64_t redo = put_in_range(tile, args, buffers, shared, trusts_zeros);
    TOPS_ROLLED for (int n = 0; M::kRescales && redo != 0; ++n, redo >>= 1) {
      if ((redo & 1) == 0) continue;
      const int64_t i = tile.first_i + XSide::row_of(tile.down, n / kColumns);
      const int64_t j = tile.first_j + YSide::row_of(tile.across, n % kColumns);
      const Reduced<V> pair = reduce_pair<M, W, X, Y>(args.pairs, buffers, i, j);
      Sink::template put<M, W, 1>(args, buffers, i, j, &pair, 1);
    }
  }

  // Returns whether this thread copied an element that is near enough to zero to underflow.
  static TOPS_INLINE bool fold(TOPS_THREAD Tile& tile, TOPS_CONSTANT const PairArgs& args,
                               TOPS_THREAD const Buffers& buffers, TOPS_SHARED Shared& shared) {
    const int self = tile.self.index;
    const int64_t width = args.width;
    const Slice<V> slice = slice_of<W>(args, {V(1), V(1)});
    const V tiny = parameter_in<W>(args.tiny);
    XSide x = {matrix_at(buffers, kPairX, args.x), self, {}, {}};
    YSide y = {matrix_at(buffers, kPairY, args.y), self, {}, {}};
    Lengths<XSide, kIsCosine ? Levels : 0> x_lengths;
    Lengths<YSide, kIsCosine ? Levels : 0> y_lengths;
    // Both sides' lengths come from different threads, if there are enough.
    const int y_thread = kThreads - 1 - self;
    x.open(tile.first_i, args.x.rows);
    y.open(tile.first_j, args.y.rows);
    x.fetch(0, width);
    y.fetch(0, width);
    x_lengths.clear();
    y_lengths.clear();
    TOPS_UNROLL for (int n = 0; n < kRows * kColumns; ++n) tile.totals[n / kColumns][n % kColumns].clear();

    bool has_tiny = false;
    int stage = 0;
    TOPS_ROLLED for (int64_t chunk = 0; chunk * kChunk < width; ++chunk) {
      Sums<V> sums[kRows][kColumns];
      TOPS_UNROLL for (int n = 0; n < kRows * kColumns; ++n) sums[n / kColumns][n % kColumns] = no_sums<V>();
      const int count = int(least<int64_t>(kChunk, width - chunk * kChunk));
      TOPS_ROLLED for (int done = 0; done < count;
                       done += Shape::kDepth, stage = (stage + 1) % Shape::kStages) {
        if (Shape::kStages == 1) native::barrier();
        has_tiny = has_tiny | x.put(shared.x[stage], tiny) | y.put(shared.y[stage], tiny);
        native::barrier();  // the stage is whole
        x.fetch(chunk * kChunk + done + Shape::kDepth, width);
        y.fetch(chunk * kChunk + done + Shape::kDepth, width);
        x_lengths.template step<Shape::kDepth>(shared.x[stage], self, slice);
        y_lengths.template step<Shape::kDepth>(shared.y[stage], y_thread, slice);
        TOPS_ROLLED for (int first = 0; first < Shape::kDepth; first += Unroll) {
          TOPS_UNROLL for (int k = 0; k < Unroll; ++k) {
            V xs[kRows];
            V ys[kColumns];
            XSide::get(shared.x[stage], first + k, tile.down, xs);
            YSide::get(shared.y[stage], first + k, tile.across, ys);
            TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
              TOPS_UNROLL for (int c = 0; c < kColumns; ++c) sums[r][c] =
                  Summed::step(sums[r][c], xs[r], ys[c], slice);
            }
          }
        }
      }
      TOPS_UNROLL for (int n = 0; n < kRows * kColumns; ++n) {
        tile.totals[n / kColumns][n % kColumns].add(sums[n / kColumns][n % kColumns], chunk + 1);
      }
      x_lengths.end_chunk(chunk + 1);
      y_lengths.end_chunk(chunk + 1);
    }
    x_lengths.publish(shared.x_lengths, self);
    y_lengths.publish(shared.y_lengths, y_thread);
    return has_tiny;
  }

  // Returns a bit for each of the thread's pairs that must be summed again.
  static TOPS_INLINE uint64_t put_in_range(TOPS_THREAD const Tile& tile, TOPS_CONSTANT const Args& args,
                                           TOPS_THREAD const Buffers& buffers, TOPS_SHARED Shared& shared,
                                           bool trusts_zeros) {
    const int rows = int(least<int64_t>(XSide::kRows, args.pairs.x.rows - tile.first_i));
    const int columns = int(least<int64_t>(YSide::kRows, args.pairs.y.rows - tile.first_j));
    uint64_t redo = 0;
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      const int row = XSide::row_of(tile.down, r);
      if (row >= rows) continue;
      TOPS_UNROLL for (int c = 0; c < kColumns; c += YSide::kRun) {
        const int column = YSide::row_of(tile.across, c);
        Reduced<V> run[YSide::kRun];
        uint32_t in_range = 0;
        TOPS_UNROLL for (int n = 0; n < YSide::kRun; ++n) {
          Sums<V> sums = tile.totals[r][c + n].total();
          if (kIsCosine) sums = {sums.a, shared.x_lengths[row], shared.y_lengths[column + n]};
          run[n] = unscaled(sums);
          in_range |= uint32_t(Passes<M>::in_range(sums, trusts_zeros)) << n;
        }
        const uint32_t inside = column < columns ? (1u << least<int>(YSide::kRun, columns - column)) - 1 : 0;
        redo |= uint64_t(inside & ~in_range) << (r * kColumns + c);
        Sink::template put<M, W, YSide::kRun>(args, buffers, tile.first_i + row, tile.first_j + column, run,
                                              inside & in_range);
      }
    }
    return redo;
  }
};

// Runs a Pairs on each of a stack of problems.
template <class Each> struct Stacked {
  using Args = StackArgs;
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

struct EveryTile {
  static bool skips(TOPS_CONSTANT const TileArgs&, int64_t /*first_i*/, int64_t /*end_j*/) { return false; }
};

template <class Out> struct MatrixSink : EveryTile {
  template <class M, class W, int N>
  static TOPS_INLINE void put(TOPS_CONSTANT const TileArgs& args, TOPS_THREAD const Buffers& buffers,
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

struct StatisticsSink : EveryTile {
  template <class M, class W, int N>
  static TOPS_INLINE void put(TOPS_CONSTANT const TileArgs& args, TOPS_THREAD const Buffers& buffers,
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
