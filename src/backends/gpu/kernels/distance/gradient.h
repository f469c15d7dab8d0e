// The gradients of cdist and of the searches. A row's partners are the rows that it was paired with. One
// thread sums each element over the partners in order, so there are no float atomics.
#pragma once

namespace tops {
namespace gpu {

struct Edge {
  int64_t i;
  int64_t j;
  bool is_valid;
};

// Indices come back from the caller, so they are checked before they are followed.
inline Edge edge_at(TOPS_CONSTANT const EdgeArgs& args, TOPS_THREAD const Buffers& buffers, int64_t n) {
  if (n >= args.edges) return {0, 0, false};
  const int64_t i = args.per_row != 0 ? n / args.per_row : array_at<int64_t>(buffers, EdgeArgs::kI)[n];
  const int64_t j = array_at<int64_t>(buffers, EdgeArgs::kJ)[n];
  const bool is_valid = i >= 0 && i < args.pairs.x.rows && j >= 0 && j < args.pairs.y.rows;
  if (!is_valid && (j != -1 || args.least_j == 0))
    *array_at<uint32_t>(buffers, EdgeArgs::kFault) = kIndexOutOfRange;
  return {i, j, is_valid};
}

// Builds each row's list of partners. An entry holds twice its edge's number, plus 1 in the list of a row of
// y, and then the partner.
template <bool OnlyCounts> struct ListEdges {
  using Args = EdgeArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static void add(TOPS_THREAD const Buffers& buffers, int64_t row, int64_t number, int64_t partner) {
    const uint32_t position = count_entry(buffers, row);
    if (!OnlyCounts)
      list_of<uint64_t>(buffers, row)[position] = Entry<uint64_t>{uint64_t(number), uint64_t(partner)};
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t n = self.in_grid();
    const Edge edge = edge_at(args, buffers, n);
    if (edge.is_valid && args.lists_x) add(buffers, edge.i, 2 * n, edge.j);
    if (edge.is_valid && args.lists_y) add(buffers, edge.j, 2 * n + 1, edge.i);
  }
};

template <class M, class W, class X, class Y> struct EdgeStatistics {
  using Args = EdgeArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const Edge edge = edge_at(args, buffers, self.in_grid());
    if (!edge.is_valid) return;
    array_at<Reduced<LaneOf<W>>>(buffers, kPairStatistics)[self.in_grid()] =
        reduce_pair<M, W, X, Y>(args.pairs, buffers, edge.i, edge.j);
  }
};

// The same for every pair of a small problem.
template <class M, class W, class X, class Y> struct PairStatistics {
  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const GradientArgs& args,
                              TOPS_THREAD const Buffers& buffers, TOPS_SHARED NoShared&) {
    const int64_t n = self.in_grid();
    if (n >= args.pairs.x.rows * args.pairs.y.rows) return;
    array_at<Reduced<LaneOf<W>>>(buffers, kPairStatistics)[n] =
        reduce_pair<M, W, X, Y>(args.pairs, buffers, n / args.pairs.y.rows, n % args.pairs.y.rows);
  }
};

struct Partner {
  int64_t row;
  int64_t weight;      // where the pair's weight is
  int64_t statistics;  // and its sums
  bool is_swapped;     // whether those were taken with the two rows the other way round
};

// Every row of y, in parts.
struct AllPartners {
  int64_t row;
  int64_t first;
  int64_t count;

  static AllPartners of(TOPS_CONSTANT const GradientArgs& args, TOPS_THREAD const Buffers&, int64_t row,
                        int64_t part) {
    return {row, part * kPartnersPerPart,
            least<int64_t>(kPartnersPerPart, args.pairs.y.rows - part * kPartnersPerPart)};
  }
  Partner at(TOPS_CONSTANT const GradientArgs& args, int64_t n) const {
    const int64_t j = first + n;
    return {j, row * args.weights.row_stride + j * args.weights.column_stride, row * args.pairs.y.rows + j,
            false};
  }
};

struct ListedPartners {
  TOPS_GLOBAL const Entry<uint64_t>* list;
  int64_t count;

  static ListedPartners of(TOPS_CONSTANT const GradientArgs&, TOPS_THREAD const Buffers& buffers, int64_t row,
                           int64_t /*part*/) {
    return {list_of<uint64_t>(buffers, row), array_at<uint32_t>(buffers, kCounts)[row]};
  }
  Partner at(TOPS_CONSTANT const GradientArgs& args, int64_t n) const {
    const Entry<uint64_t> entry = list[n];
    const int64_t edge = int64_t(entry.major / 2);
    return {int64_t(entry.minor), edge * args.weights.column_stride, edge, entry.major % 2 != 0};
  }
};

template <class M, class W, class X, class Y, class Weights, class Partners> struct Gradient {
  using Args = GradientArgs;
  using V = LaneOf<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE Reduced<V> statistics_of(TOPS_THREAD const Buffers& buffers, Partner partner) {
    if (!M::kGradientReadsSums) return unscaled(no_sums<V>());
    const Reduced<V> pair = array_at<Reduced<V>>(buffers, kPairStatistics)[partner.statistics];
    if (partner.is_swapped) return swapped<M>(pair);
    return pair;
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t line = self.in_grid() / args.runs;
    if (line >= args.out.rows) return;
    const int64_t row = line / args.parts;
    const Matrix x = matrix_at(buffers, kPairX, args.pairs.x);
    const Matrix y = matrix_at(buffers, kPairY, args.pairs.y);
    const Operand weights = {buffers.at[kWeights], args.weights.format};
    const Partners partners = Partners::of(args, buffers, row, line % args.parts);

    int64_t columns[kGradientRun];
    V own[kGradientRun];
    Cascade<Total, V, kMaxLevels> totals[kGradientRun];
    TOPS_UNROLL for (int e = 0; e < kGradientRun; ++e) {
      columns[e] = least(self.in_grid() % args.runs + e * args.runs, args.pairs.width - 1);
      own[e] = load_one<W, X>(x.operand, x.offset(row, columns[e]));
      totals[e].clear();
    }
    TOPS_ROLLED for (int64_t first = 0; first < partners.count; first += kChunk) {
      V sums[kGradientRun];
      TOPS_UNROLL for (int e = 0; e < kGradientRun; ++e) sums[e] = 0;
      TOPS_ROLLED for (int64_t n = first; n < least<int64_t>(first + kChunk, partners.count); ++n) {
        const Partner partner = partners.at(args, n);
        const V weight = load_one<W, Weights>(weights, partner.weight);
        const Reduced<V> pair = statistics_of(buffers, partner);
        TOPS_UNROLL for (int e = 0; e < kGradientRun; ++e) {
          const V other = load_one<W, Y>(y.operand, y.offset(partner.row, columns[e]));
          sums[e] = fma(weight, M::gradient(own[e], other, pair.sums, slice_of<W>(args.pairs, pair.units)),
                        sums[e]);
        }
      }
      TOPS_UNROLL for (int e = 0; e < kGradientRun; ++e) totals[e].add({sums[e], V(0), V(0)},
                                                                       first / kChunk + 1);
    }
    const Matrix out = matrix_at(buffers, kPairOut, args.out);
    TOPS_UNROLL for (int e = 0; e < kGradientRun; ++e) {
      if (self.in_grid() % args.runs + e * args.runs >= args.pairs.width) continue;
      store_one<AnyPort>(out.operand, out.offset(line, columns[e]), totals[e].total().a);
    }
  }
};

// Runs Gradient or PairStatistics on each of a batch of problems.
template <class Each> struct BatchedGradient {
  using Args = BatchedGradientArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const uint32_t blocks = uint32_t(args.blocks);
    Buffers own = buffers;
    TOPS_UNROLL for (int n = 0; n < kMaxBuffers; ++n) own.at[n] +=
        int64_t(self.block / blocks) * args.steps[n];
    Each::run(Thread{self.block % blocks, self.index}, args.each, own, shared);
  }
};

}  // namespace gpu
}  // namespace tops
