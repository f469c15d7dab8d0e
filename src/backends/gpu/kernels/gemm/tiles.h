// The GEMM main loop for one tile, on which distances, matmul, conv and attention are built.
//
// A block copies a stage (a few terms of each of the tile's rows) to shared memory while the next is being
// loaded, and each thread keeps the sums of a small tile of its own in registers. A loader brings one side's
// rows: fetch(first, width) starts to read a stage, and put(stage) stores it, padded with zeros.
#pragma once

namespace tops {
namespace gpu {

// Threads down and across a block, pairs down and across a thread, elements of a row in one stage, stages,
// and the blocks that should fit a multiprocessor.
template <int Down, int Across, int Rows, int Columns, int Depth, int Stages, int Resident> struct TileShape {
  enum { kDown = Down, kAcross = Across, kRows = Rows, kColumns = Columns };
  enum { kDepth = Depth, kStages = Stages, kResident = Resident, kThreads = Down * Across };
};

// One side of a tile: `Each` rows for each of `Threads` threads.
template <class W, class Shape, int Threads, int Each> struct TileSide {
  using V = LaneOf<W>;
  enum { kThreads = Shape::kThreads, kRows = Threads * Each, kDepth = Shape::kDepth };
  // A thread's rows lie in runs of up to 16 bytes, so that a warp reads neighbouring ones.
  enum { kRun = Each * sizeof(V) < 16 ? Each : int(16 / sizeof(V)) };

  // The spare run spreads an element's neighbours over the banks.
  struct Stage {
    Pack<Slot<V>, kRun> at[kDepth][kRows / kRun + 1];
  };

  static int row_of(int position, int n) { return (n / kRun * Threads + position) * kRun + n % kRun; }

  static TOPS_INLINE void get(TOPS_SHARED const Stage& stage, int k, int position, TOPS_THREAD V* values) {
    TOPS_UNROLL for (int first = 0; first < Each; first += kRun) {
      const Pack<Slot<V>, kRun> run = stage.at[k][first / kRun * Threads + position];
      TOPS_UNROLL for (int n = 0; n < kRun; ++n) values[first + n] = from_slot(run.at[n]);
    }
  }
};

// A loader of floats that may lie anywhere. Its source names a `Row` and a `Term`, finds them by row(i) and
// term(k), reads bits by fetch(row, term), and converts them by lane(bits). Neighbouring threads take
// neighbouring terms if its `kAlongTerms` is set, and else neighbouring rows.
template <class S, class Source> struct GatherLoader {
  enum { kLine = Source::kAlongTerms ? int(S::kDepth) : int(S::kRows), kLines = S::kThreads / kLine };
  enum { kRowStep = Source::kAlongTerms ? int(kLines) : int(kLine), kTermStep = S::kThreads / kRowStep };
  enum { kRows = (S::kRows + kRowStep - 1) / kRowStep, kTerms = (S::kDepth + kTermStep - 1) / kTermStep };

  Source source;
  int first_row;
  int first_term;
  typename Source::Row rows[kRows];
  typename S::V::Bits held[kTerms][kRows];

  // Rows past the last repeat it.
  static TOPS_INLINE GatherLoader open(Source source, int self, int32_t first, int32_t count) {
    const int position = self % kLine;
    const int line = self / kLine;
    GatherLoader made = {
        source, Source::kAlongTerms ? line : position, Source::kAlongTerms ? position : line, {}, {}};
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      made.rows[r] = source.row(least<int32_t>(first + made.first_row + r * kRowStep, count - 1));
    }
    return made;
  }

  bool has_row(int r) const { return (r + 1) * kRowStep <= S::kRows || first_row + r * kRowStep < S::kRows; }
  bool has_term(int t) const {
    return (t + 1) * kTermStep <= S::kDepth || first_term + t * kTermStep < S::kDepth;
  }

  TOPS_INLINE void fetch(int64_t first, int64_t width) {
    TOPS_UNROLL for (int t = 0; t < kTerms; ++t) {
      const int32_t k = int32_t(first) + first_term + t * kTermStep;
      TOPS_UNROLL for (int r = 0; r < kRows; ++r) held[t][r] = 0;
      if (!has_term(t) || k >= int32_t(width)) continue;
      const typename Source::Term term = source.term(k);
      TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
        if (has_row(r)) held[t][r] = source.fetch(rows[r], term);
      }
    }
  }

  TOPS_INLINE void put(TOPS_SHARED typename S::Stage& stage) const {
    TOPS_UNROLL for (int n = 0; n < kTerms * kRows; ++n) {
      if (!has_term(n / kRows) || !has_row(n % kRows)) continue;
      const int row = first_row + n % kRows * kRowStep;
      stage.at[first_term + n / kRows * kTermStep][row / S::kRun].at[row % S::kRun] =
          to_slot(source.lane(held[n / kRows][n % kRows]));
    }
  }
};

// One thread's part of a tile. The loop over the terms is unrolled `Unroll` times.
template <class M, class W, class Shape, int Levels, int Unroll> struct ThreadTile {
  using V = LaneOf<W>;
  using XSide = TileSide<W, Shape, Shape::kDown, Shape::kRows>;
  using YSide = TileSide<W, Shape, Shape::kAcross, Shape::kColumns>;
  enum { kRows = Shape::kRows, kColumns = Shape::kColumns };

  struct Stages {
    typename XSide::Stage x[Shape::kStages];
    typename YSide::Stage y[Shape::kStages];
  };

  // An observer sees each stage and the end of each chunk.
  struct NoObserver {
    void step(TOPS_SHARED const typename XSide::Stage&, TOPS_SHARED const typename YSide::Stage&) {}
    void end_chunk(int64_t) {}
  };

  int self;
  Cascade<M, V, Levels> totals[kRows][kColumns];

  // Where in the whole tile the thread's pairs are.
  int row(int r) const { return XSide::row_of(self / Shape::kAcross, r); }
  int column(int c) const { return YSide::row_of(self % Shape::kAcross, c); }

  TOPS_INLINE V sum(int r, int c) const { return totals[r][c].total().a; }

  TOPS_INLINE void clear(int thread_index) {
    self = thread_index;
    TOPS_UNROLL for (int n = 0; n < kRows * kColumns; ++n) totals[n / kColumns][n % kColumns].clear();
  }

  // Adds `width` terms to the totals. The whole block must call, and with two stages only once.
  template <class X, class Y, class Observer>
  TOPS_INLINE void fold(TOPS_THREAD X& x, TOPS_THREAD Y& y, int64_t width, TOPS_SHARED Stages& stages,
                        Slice<V> slice, TOPS_THREAD Observer& observer) {
    x.fetch(0, width);
    y.fetch(0, width);
    int stage = 0;
    TOPS_ROLLED for (int64_t chunk = 0; chunk * kChunk < width; ++chunk) {
      Sums<V> sums[kRows][kColumns];
      TOPS_UNROLL for (int n = 0; n < kRows * kColumns; ++n) sums[n / kColumns][n % kColumns] = no_sums<V>();
      const int count = int(least<int64_t>(kChunk, width - chunk * kChunk));
      TOPS_ROLLED for (int done = 0; done < count;
                       done += Shape::kDepth, stage = (stage + 1) % Shape::kStages) {
        if (Shape::kStages == 1) native::barrier();
        x.put(stages.x[stage]);
        y.put(stages.y[stage]);
        native::barrier();  // the stage is whole
        x.fetch(chunk * kChunk + done + Shape::kDepth, width);
        y.fetch(chunk * kChunk + done + Shape::kDepth, width);
        observer.step(stages.x[stage], stages.y[stage]);
        TOPS_ROLLED for (int first = 0; first < Shape::kDepth; first += Unroll) {
          TOPS_UNROLL for (int k = 0; k < Unroll; ++k) {
            V xs[kRows];
            V ys[kColumns];
            XSide::get(stages.x[stage], first + k, self / Shape::kAcross, xs);
            YSide::get(stages.y[stage], first + k, self % Shape::kAcross, ys);
            TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
              TOPS_UNROLL for (int c = 0; c < kColumns; ++c) sums[r][c] =
                  M::step(sums[r][c], xs[r], ys[c], slice);
            }
          }
        }
      }
      TOPS_UNROLL for (int n = 0; n < kRows * kColumns; ++n) {
        totals[n / kColumns][n % kColumns].add(sums[n / kColumns][n % kColumns], chunk + 1);
      }
      observer.end_chunk(chunk + 1);
    }
  }

  // For a metric that reads no slice.
  template <class X, class Y> TOPS_INLINE void fold(X x, Y y, int64_t width, TOPS_SHARED Stages& stages) {
    NoObserver no_observer;
    fold(x, y, width, stages, Slice<V>{}, no_observer);
  }
};

template <class W, class Shape> using ProductTile = ThreadTile<Dot, W, Shape, 1, 4>;

}  // namespace gpu
}  // namespace tops
