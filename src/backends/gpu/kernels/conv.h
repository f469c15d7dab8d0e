// conv, its transpose and its weight's gradient, as products with windows that are never written out.
#pragma once

namespace tops {
namespace gpu {

// Where an index of a Walk leads.
struct Spot {
  int64_t image;
  int64_t other;
  int32_t at[kImageAxes];
};

TOPS_INLINE Spot follow(TOPS_CONSTANT const Walk& walk, int32_t index) {
  Spot spot = {};
  TOPS_UNROLL for (int axis = 0; axis < kImageAxes; ++axis) {
    const int32_t outer = divide(index, walk.axes[axis]);
    const int32_t place = index - outer * int32_t(walk.axes[axis].extent);
    spot.image += place * walk.image[axis];
    spot.other += place * walk.other[axis];
    spot.at[axis] = place * walk.moves[axis];
    index = outer;
  }
  spot.image += index * walk.image[kImageAxes];
  spot.other += index * walk.other[kImageAxes];
  return spot;
}

// One group's part of an operand, from some term on.
template <class W> struct ConvOperand {
  TOPS_CONSTANT const ConvArgs* args;
  Operand operand;
  int64_t start;
  int32_t first_term;

  TOPS_INLINE Spot term(int32_t k) const { return follow(args->terms, first_term + k); }
  TOPS_INLINE Lane<W> lane(typename Lane<W>::Bits bits) const {
    return AnyFloat<W>::lane(bits, operand.format);
  }
};

template <class W> struct FactorRows {
  using Row = int64_t;
  using Term = int64_t;
  enum { kAlongTerms = 1 };
  ConvOperand<W> x;

  Row row(int32_t i) const { return x.start + i * x.args->row_steps[ConvArgs::kX]; }
  TOPS_INLINE Term term(int32_t k) const { return x.term(k).other; }
  TOPS_INLINE typename Lane<W>::Bits fetch(Row i, Term k) const {
    return AnyFloat<W>::read(x.operand, i + k);
  }
  TOPS_INLINE Lane<W> lane(typename Lane<W>::Bits bits) const { return x.lane(bits); }
};

template <class W, bool AlongTerms> struct WindowRows {
  using Row = Spot;
  using Term = Spot;
  enum { kAlongTerms = AlongTerms };
  ConvOperand<W> image;

  TOPS_INLINE Row row(int32_t j) const {
    Spot spot = follow(image.args->columns, j);
    spot.image += image.start + image.args->origin;
    TOPS_UNROLL for (int axis = 0; axis < kImageAxes; ++axis) spot.at[axis] += image.args->corner[axis];
    return spot;
  }
  TOPS_INLINE Term term(int32_t k) const { return image.term(k); }

  TOPS_INLINE typename Lane<W>::Bits fetch(Row j, Term k) const {
    bool is_inside = true;
    TOPS_UNROLL for (int axis = 0; axis < kImageAxes; ++axis) {
      is_inside =
          is_inside & (uint32_t(j.at[axis]) + uint32_t(k.at[axis]) < uint32_t(image.args->extents[axis]));
    }
    return is_inside ? AnyFloat<W>::read(image.operand, j.image + k.image) : 0;
  }
  TOPS_INLINE Lane<W> lane(typename Lane<W>::Bits bits) const { return image.lane(bits); }
};

// A block has a tile of one group's result, and one part of its terms. `AlongTerms` says that neighbouring
// terms, and not neighbouring columns, are neighbours in the image.
template <class W, class Shape, bool AlongTerms> struct Convolve : TiledKernel<Shape> {
  using Args = ConvArgs;
  using Own = ProductTile<W, Shape>;
  using Shared = typename Own::Stages;
  using X = Gatherer<typename Own::XSide, FactorRows<W>>;
  using Y = Gatherer<typename Own::YSide, WindowRows<W, AlongTerms>>;
  enum { kHeight = Own::XSide::kRows, kWidth = Own::YSide::kRows };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    // Blocks that run together share their windows.
    const uint32_t down = (args.rows + kHeight - 1) / kHeight;
    const uint32_t across = (args.columns.count + kWidth - 1) / kWidth;
    const int32_t first_i = int32_t(self.block % down) * kHeight;
    const int32_t first_j = int32_t(self.block / down % across) * kWidth;
    const int32_t group = int32_t(self.block / down / across % args.groups);
    const int32_t part = int32_t(self.block / down / across / args.groups);
    const int32_t first_term = part * args.part_terms;

    ConvOperand<W> operands[Args::kOperands];
    TOPS_UNROLL for (int n = 0; n < Args::kOperands; ++n) {
      operands[n] = {&args, {buffers.at[n], args.formats[n]}, group * args.group_steps[n], first_term};
    }
    Own tile;
    tile.clear(self.index);
    tile.fold(
        X::open(FactorRows<W>{operands[Args::kX]}, self.index, first_i, args.rows),
        Y::open(WindowRows<W, AlongTerms>{operands[Args::kImage]}, self.index, first_j, args.columns.count),
        least<int32_t>(args.part_terms, args.terms.count - first_term), shared);

    const ConvOperand<W> out = operands[Args::kOut];
    const ConvOperand<W> bias = operands[Args::kBias];
    TOPS_UNROLL for (int c = 0; c < Shape::kColumns; ++c) {
      const int32_t j = first_j + tile.column(c);
      if (j >= args.columns.count) continue;
      const int64_t start = out.start + part * args.part_step + follow(args.columns, j).other;
      TOPS_UNROLL for (int r = 0; r < Shape::kRows; ++r) {
        const int32_t i = first_i + tile.row(r);
        if (i >= args.rows) continue;
        Lane<W> sum = tile.sum(r, c);
        if (args.has_bias)
          sum = sum + AnyFloat<W>::load(bias.operand, bias.start + i * args.row_steps[Args::kBias]);
        AnyFloat<W>::store(out.operand, start + i * args.row_steps[Args::kOut], sum);
      }
    }
  }
};

}  // namespace gpu
}  // namespace tops
