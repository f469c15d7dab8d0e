// attention with an online softmax, so that no score is written to memory.
//
// A row's keys are cut into parts. Each part gets a softmax and a weighted sum of its own, and the parts are
// merged from first to last. One block may do that as it goes, or many may leave their parts to
// MergeAttentionParts (split-KV). The arithmetic is the same, so a row's bits depend neither on the other
// rows nor on keys that it does not see.
#pragma once

namespace tops {
namespace gpu {

// The layout of an entry of kStats: the greatest score, the sum of the exponentials, and then a part's
// weighted sums or, for the backward pass, a band's share of dot(dO, O).
enum { kSavedMax, kSavedExpSum, kSavedSum, kRowStatsSize };

// A block has a tile of rows, a band of the result's columns, and one part of the keys or all.
template <class W, class Shape> struct AttentionForward {
  using Args = AttentionArgs;
  using V = Lane<W>;
  using Products = HeadProducts<W, Shape>;
  using Own = typename Products::Own;
  using Shared = typename Products::Shared;
  enum { kThreads = Shape::kThreads, kResidentBlocks = Shape::kResident };
  enum { kRows = Shape::kRows, kColumns = Shape::kColumns };
  static_assert(int(Products::kWidth) == int(kKeysInPart), "a tile's keys are one part");

  struct Work {
    Head<W> head;
    int32_t first_row;
    int32_t band;
    int32_t part;
    Own tile;
    SoftmaxState<V> powers[kRows];
    V sums[kPanels][kRows][kColumns];

    int32_t first_column(int panel) const { return (band * kPanels + panel) * Products::kWidth; }
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const uint32_t piece = self.block / args.bands / args.parts;
    // The last rows see the most keys, and so start first.
    Work work = {Head<W>::open(args, buffers, piece / args.tiles),
                 (args.tiles - 1 - int32_t(piece % args.tiles)) * Products::kHeight,
                 int32_t(self.block % args.bands),
                 int32_t(self.block / args.bands % args.parts),
                 {},
                 {},
                 {}};
    work.tile.clear(self.index);
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) work.powers[r] = SoftmaxState<V>::none();

    const int32_t seen = work.head.seen(work.first_row, Products::kHeight);
    const int32_t end =
        args.result == Args::kParts ? least<int32_t>((work.part + 1) * kKeysInPart, seen) : seen;
    TOPS_ROLLED for (int32_t key = work.part * kKeysInPart; key < end; key += kKeysInPart) {
      add_part(work, key, least<int32_t>(kKeysInPart, end - key), shared);
    }
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) finish_row(work, r);
  }

  static TOPS_INLINE void add_part(TOPS_THREAD Work& work, int32_t first_key, int32_t count,
                                   TOPS_SHARED Shared& shared) {
    TOPS_CONSTANT const Args& args = *work.head.args;
    TOPS_THREAD Own& tile = work.tile;
    tile.clear(tile.self);
    Products::add_dots(tile, work.head, Args::kQ, work.first_row, Args::kK, first_key, args.width, shared);
    MergedSoftmax<V> merges[kRows];
    native::barrier();
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      merges[r] = MergedSoftmax<V>::of(work.powers[r], hold_powers(work, r, first_key, shared));
      work.powers[r] = merges[r].both;
    }
    native::barrier();  // the powers are whole
    const HeadColumns<W> values = {work.head.rows(Args::kV), first_key};
    TOPS_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      if (work.first_column(panel) >= args.value_width) continue;
      const typename Products::Totals part =
          Products::weighted(tile.self, values, count, work.first_column(panel), args.value_width, shared);
      TOPS_UNROLL for (int n = 0; n < kRows * kColumns; ++n) {
        TOPS_THREAD V& sum = work.sums[panel][n / kColumns][n % kColumns];
        sum = merges[n / kColumns].sum(sum, part.at[n / kColumns][n % kColumns]);
      }
    }
  }

  static TOPS_INLINE SoftmaxState<V> hold_powers(TOPS_THREAD const Work& work, int r, int32_t first_key,
                                                 TOPS_SHARED Shared& shared) {
    const int32_t row = work.first_row + work.tile.row(r);
    const int32_t seen = work.head.seen(row);
    const V unit = Head<W>::unit(seen);
    V scores[kColumns];
    bool is_hidden[kColumns];
    SoftmaxState<V> part = SoftmaxState<V>::none();
    TOPS_UNROLL for (int c = 0; c < kColumns; ++c) {
      const int32_t key = first_key + work.tile.column(c);
      scores[c] = V::lowest();
      if (key < seen) scores[c] = work.head.added(row, key);
      is_hidden[c] = scores[c] == V::lowest();
      if (!is_hidden[c]) scores[c] = work.head.score(row, key, work.tile.sum(r, c), scores[c]).x;
      part.top = max_unordered(part.top, scores[c]);
    }
    part.top = along_row<Shape::kAcross, MaxOp>(part.top);
    TOPS_UNROLL for (int c = 0; c < kColumns; ++c) {
      const V power = part.power(scores[c]) * unit;
      V weight = hidden_mark<V>();
      if (!is_hidden[c]) weight = work.head.dropped(row, first_key + work.tile.column(c), power);
      shared.held.at[work.tile.row(r)][work.tile.column(c)] = to_slot(weight);
      part.total = part.total + power;
    }
    part.total = along_row<Shape::kAcross, SumOp>(part.total);
    return part;
  }

  static TOPS_INLINE void finish_row(TOPS_THREAD const Work& work, int r) {
    TOPS_CONSTANT const Args& args = *work.head.args;
    const int32_t row = work.first_row + work.tile.row(r);
    const bool is_part = args.result == Args::kParts;
    const bool is_stats = args.result == Args::kRowStats;
    const HeadRows<W> other = work.head.rows(is_stats ? Args::kGrad : Args::kOut, false);
    TOPS_GLOBAL V* stats = is_part ? work.head.stats_at(row, work.part, kSavedSum + args.value_width)
                                   : work.head.stats_at(row, work.band, kRowStatsSize);
    V along = 0;
    TOPS_UNROLL for (int n = 0; n < kPanels * kColumns; ++n) {
      const int32_t column = work.first_column(n / kColumns) + work.tile.column(n % kColumns);
      if (row >= args.rows || column >= args.value_width) continue;
      const V sum = work.sums[n / kColumns][r][n % kColumns];
      if (is_part) {
        stats[kSavedSum + column] = sum;
      } else if (is_stats) {
        along = fma(sum, other.load(other.row(row), column), along);
      } else {
        other.store(other.row(row), column, work.powers[r].mean(sum));
      }
    }
    if (is_stats) along = along_row<Shape::kAcross, SumOp>(along);
    const bool leads = row < args.rows && work.tile.column(0) == 0;
    if (!leads || !(is_stats || (is_part && work.band == 0))) return;
    stats[kSavedMax] = work.powers[r].top;
    stats[kSavedExpSum] = work.powers[r].total;
    if (is_stats) stats[kSavedSum] = work.powers[r].mean(along);
  }
};

// Merges the parts of split-KV. A thread has one element of the result.
template <class W> struct MergeAttentionParts {
  using Args = AttentionArgs;
  using V = Lane<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const int64_t line = self.in_grid() / args.value_width;
    const int32_t column = int32_t(self.in_grid() % args.value_width);
    const int32_t row = int32_t(line % args.rows);
    const Head<W> head = Head<W>::open(args, buffers, line / args.rows);
    const int32_t seen = head.seen(row);
    SoftmaxState<V> powers = SoftmaxState<V>::none();
    V sum = 0;
    for (int32_t part = 0; part * kKeysInPart < seen; ++part) {
      TOPS_GLOBAL const V* stats = head.stats_at(row, part, kSavedSum + args.value_width);
      const V top = stats[kSavedMax];
      const V total = stats[kSavedExpSum];
      const MergedSoftmax<V> merged = MergedSoftmax<V>::of(powers, SoftmaxState<V>{top, total});
      powers = merged.both;
      sum = merged.sum(sum, stats[kSavedSum + column]);
    }
    const HeadRows<W> out = head.rows(Args::kOut);
    out.store(out.row(row), column, powers.mean(sum));
  }
};

// The gradient of q, k or v. A block keeps a band of one tile of that gradient's rows, and recomputes each
// square tile of scores that contributes to it. So one thread sums each element, in a fixed order.
template <class W, class Shape> struct AttentionGradient {
  using Args = AttentionArgs;
  using V = Lane<W>;
  using Products = HeadProducts<W, Shape>;
  using Own = typename Products::Own;
  using Shared = typename Products::Shared;
  enum { kThreads = Shape::kThreads, kResidentBlocks = Shape::kResident };
  enum { kRows = Shape::kRows, kColumns = Shape::kColumns, kSide = Products::kHeight };
  static_assert(int(Products::kWidth) == int(kSide), "a tile also serves transposed");

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const bool by_queries = args.result == Args::kQueryGradient;
    const int32_t band = int32_t(self.block % args.bands);
    const int32_t first = int32_t(self.block / args.bands % args.tiles) * kSide;
    const Head<W> head = Head<W>::open(args, buffers, self.block / args.bands / args.tiles);
    const int32_t width = args.result == Args::kValueGradient ? args.value_width : args.width;
    const int weighted = by_queries ? Args::kK : args.result == Args::kKeyGradient ? Args::kQ : Args::kGrad;
    const int32_t end = by_queries ? head.seen(first, kSide) : args.rows;
    Own panels[kPanels];
    TOPS_UNROLL for (int panel = 0; panel < kPanels; ++panel) panels[panel].clear(self.index);

    TOPS_ROLLED for (int32_t other = 0; other < end; other += kSide) {
      if (!by_queries && head.seen(other, kSide) <= first) continue;
      hold_factors(self.index, head, by_queries ? first : other, by_queries ? other : first, band, shared);
      TOPS_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        const int32_t first_column = (band * kPanels + panel) * kSide;
        if (first_column >= width) continue;
        const typename Products::Totals part =
            Products::weighted(self.index, HeadColumns<W>{head.rows(weighted), other},
                               least<int32_t>(kSide, end - other), first_column, width, shared);
        TOPS_UNROLL for (int n = 0; n < kRows * kColumns; ++n) {
          panels[panel].totals[n / kColumns][n % kColumns].add(
              {part.at[n / kColumns][n % kColumns], V(0), V(0)}, 1);
        }
      }
    }

    const HeadRows<W> out = head.rows(Args::kOut, !by_queries);
    TOPS_UNROLL for (int n = 0; n < kPanels * kRows * kColumns; ++n) {
      const int panel = n / kColumns % kPanels;
      const int r = n / kColumns / kPanels;
      const int32_t row = first + panels[panel].row(r);
      const int32_t column = (band * kPanels + panel) * kSide + panels[panel].column(n % kColumns);
      if (row < (by_queries ? args.rows : args.keys) && column < width)
        out.store(out.row(row), column, panels[panel].sum(r, n % kColumns));
    }
  }

  // Leaves a tile of factors in shared memory: the softmax's weights P for v's gradient, and otherwise the
  // gradients of the products q.k. Those are P (dP - delta) times the score's derivative, where delta is
  // dot(dO, O).
  static TOPS_INLINE void hold_factors(int self, Head<W> head, int32_t first_row, int32_t first_key,
                                       int32_t band, TOPS_SHARED Shared& shared) {
    TOPS_CONSTANT const Args& args = *head.args;
    const bool by_values = args.result == Args::kValueGradient;
    Own products;
    Own weight_grads;
    products.clear(self);
    weight_grads.clear(self);
    Products::add_dots(products, head, Args::kQ, first_row, Args::kK, first_key, args.width, shared);
    Products::add_dots(weight_grads, head, Args::kGrad, first_row, Args::kV, first_key,
                       by_values ? 0 : args.value_width, shared);
    const HeadRows<W> mask_grad = head.rows(Args::kMaskGrad);
    native::barrier();
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      const int i = products.row(r);
      const int32_t seen = head.seen(first_row + i);
      const RowStats stats = stats_of(head, least<int32_t>(first_row + i, args.rows - 1));
      TOPS_UNROLL for (int c = 0; c < kColumns; ++c) {
        const int j = products.column(c);
        const V added = first_key + j < seen ? head.added(first_row + i, first_key + j) : V::lowest();
        V factor = hidden_mark<V>();
        if (added != V::lowest()) {
          const Pair<V> score = head.score(first_row + i, first_key + j, products.sum(r, c), added);
          const V weight = stats.powers.power(score.x) * stats.gain;
          const V dropped =
              head.dropped(first_row + i, first_key + j, select(by_values, weight, weight_grads.sum(r, c)));
          const V by_score = weight * (dropped - stats.delta);
          if (args.has_mask_grad && band == 0)
            mask_grad.store(mask_grad.row(first_row + i), first_key + j, by_score);
          const V by_product = by_score * score.y;
          factor = select(by_values, dropped, select(by_product == 0, factor, by_product));
        }
        shared.held
            .at[args.result == Args::kQueryGradient ? i : j][args.result == Args::kQueryGradient ? j : i] =
            to_slot(factor);
      }
    }
    native::barrier();  // the factors are whole
  }

  struct RowStats {
    SoftmaxState<V> powers;
    V gain;
    V delta;
  };

  static TOPS_INLINE RowStats stats_of(Head<W> head, int32_t row) {
    TOPS_GLOBAL const V* entries = head.stats_at(row, 0, kRowStatsSize);
    const V top = entries[kSavedMax];
    const V total = entries[kSavedExpSum];
    RowStats stats = {{top, total}, V(0), V(0)};
    stats.gain = stats.powers.mean(Head<W>::unit(head.seen(row)));
    TOPS_ROLLED for (int32_t n = 0; n < head.args->entries; ++n) {
      const V part = entries[n * kRowStatsSize + kSavedSum];
      stats.delta = stats.delta + part;
    }
    return stats;
  }
};

}  // namespace gpu
}  // namespace tops
