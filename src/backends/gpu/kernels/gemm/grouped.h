// grouped_matmul: one launch checks the offsets, and another computes the tiles of all groups.
#pragma once

namespace tops {
namespace gpu {

// One block.
struct ReadGroups {
  using Args = GroupArgs;
  using Shared = Votes;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const Matrix offsets = matrix_at(buffers, Args::kOffsets, args.offsets);
    TOPS_GLOBAL int64_t* starts = array_at<int64_t>(buffers, kStarts);
    bool is_bad = false;
    TOPS_ROLLED for (int64_t group = self.index; group < args.offsets.rows; group += kThreads) {
      const int64_t start = group == 0 ? 0 : end_of(offsets, group - 1);
      const int64_t end = end_of(offsets, group);
      is_bad = is_bad | (end < start) | (end > args.rows);
      starts[group + 1] = end;
    }
    is_bad = any_in_block<kThreads>(self, is_bad, shared);
    if (self.index != 0) return;
    starts[0] = is_bad ? -1 : 0;
    starts[args.offsets.rows + 1] = args.rows;
    if (is_bad) *array_at<uint32_t>(buffers, Args::kFault) = kIndexOutOfRange;
  }

  static int64_t end_of(Matrix offsets, int64_t group) {
    return load_one<int64_t, AnyPort>(offsets.operand, offsets.offset(group, 0)).value;
  }
};

// It takes the template arguments of a PairwiseGemm of dot products, and sums in the same order.
template <class M, class W, class X, class Y, class Shape, int Levels, int Unroll> struct GroupedGemm {
  using Args = GroupArgs;
  using V = LaneOf<W>;
  using Own = ThreadTile<M, W, Shape, Levels, Unroll>;
  using XSide = typename Own::XSide;
  using YSide = typename Own::YSide;
  using Shared = typename Own::Stages;
  enum { kThreads = Shape::kThreads, kResidentBlocks = Shape::kResident };

  // A block's rows of x, its number of terms, and where its group is in each operand.
  struct Work {
    int64_t group;
    int64_t first_i;
    int64_t end_i;
    int64_t width;
    int64_t x_start;
    int64_t y_start;
    int64_t out_start;
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    TOPS_GLOBAL const int64_t* starts = array_at<int64_t>(buffers, kStarts);
    if (starts[0] < 0) return;
    const uint32_t across = uint32_t((args.pairs.y.rows + YSide::kRows - 1) / YSide::kRows);
    const int64_t band = self.block / across;
    const Work work = args.sums_rows != 0 ? terms_of(args, starts, band) : rows_of(args, starts, band);
    if (work.first_i >= work.end_i) return;
    const int64_t first_j = int64_t(self.block % across) * YSide::kRows;
    MatrixLoader<W, X, XSide> x = {matrix_at(buffers, kPairX, args.pairs.x), self.index, V(0), false, {}, {}};
    MatrixLoader<W, Y, YSide> y = {matrix_at(buffers, kPairY, args.pairs.y), self.index, V(0), false, {}, {}};
    x.open(work.first_i, work.end_i);
    y.open(first_j, args.pairs.y.rows);
    TOPS_UNROLL for (int n = 0; n < MatrixLoader<W, X, XSide>::kPacks; ++n) x.starts[n] += work.x_start;
    TOPS_UNROLL for (int n = 0; n < MatrixLoader<W, Y, YSide>::kPacks; ++n) y.starts[n] += work.y_start;
    Own tile;
    tile.clear(self.index);
    tile.fold(x, y, work.width, shared);

    const Matrix out = matrix_at(buffers, kPairOut, args.out);
    const Matrix bias = matrix_at(buffers, Args::kBias, args.bias);
    const bool adds = args.has_bias != 0 && work.group < args.offsets.rows;
    TOPS_UNROLL for (int c = 0; c < Shape::kColumns; ++c) {
      const int64_t j = first_j + tile.column(c);
      if (j >= args.pairs.y.rows) continue;
      const V added = adds ? AnyFloat<W>::load(bias.operand, bias.offset(work.group, j)) : V(0);
      TOPS_UNROLL for (int r = 0; r < Shape::kRows; ++r) {
        const int64_t i = work.first_i + tile.row(r);
        if (i < work.end_i)
          AnyFloat<W>::store(out.operand, work.out_start + out.offset(i, j), tile.sum(r, c) + added);
      }
    }
  }

  // No group needs more bands of tiles than lie between this and the next group's.
  static int64_t first_band(TOPS_GLOBAL const int64_t* starts, int64_t group) {
    return starts[group] / XSide::kRows + group;
  }

  // The rows left over are a group whose sums have no terms.
  static TOPS_INLINE Work rows_of(TOPS_CONSTANT const Args& args, TOPS_GLOBAL const int64_t* starts,
                                  int64_t band) {
    int64_t group = 0;
    int64_t last = args.offsets.rows;
    TOPS_ROLLED while (group < last) {
      const int64_t middle = (group + last + 1) / 2;
      const bool has_begun = first_band(starts, middle) <= band;
      group = has_begun ? middle : group;
      last = has_begun ? last : middle - 1;
    }
    const int64_t first = starts[group] + (band - first_band(starts, group)) * XSide::kRows;
    const int64_t width = group < args.offsets.rows ? args.pairs.width : 0;
    return {group, first, starts[group + 1], width, 0, group * args.group_stride, 0};
  }

  static TOPS_INLINE Work terms_of(TOPS_CONSTANT const Args& args, TOPS_GLOBAL const int64_t* starts,
                                   int64_t band) {
    const int64_t bands = (args.pairs.x.rows + XSide::kRows - 1) / XSide::kRows;
    const int64_t group = band / bands;
    const int64_t start = starts[group];
    return {group,
            band % bands * XSide::kRows,
            args.pairs.x.rows,
            starts[group + 1] - start,
            start * args.pairs.x.column_stride,
            start * args.pairs.y.column_stride,
            group * args.group_stride};
  }
};

}  // namespace gpu
}  // namespace tops
