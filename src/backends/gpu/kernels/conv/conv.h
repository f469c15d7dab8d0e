// This folder holds the kernels that slide a window over an image. This file has conv, its transpose and its
// weight's gradient, as implicit GEMMs: the im2col matrix is never stored.
//
//   resample.h     the pools and upsample
//   non_finite.h   the search for infinities and NaNs in a vendor's results
//
// The host (gpu/conv/conv.cpp) names the kernel by its working type, its tile shape and its access pattern:
//
//   instance("ImplicitGemmConv", type_name(type_), shape.name(), p.sums_samples ? "true" : "false")
#pragma once

namespace tops {
namespace gpu {

// The offsets and spatial coordinates that an IndexMap gives for one index.
struct ConvOffsets {
  int64_t image;
  int64_t other;
  int32_t at[kImageAxes];
};

TOPS_INLINE ConvOffsets map_index(TOPS_CONSTANT const IndexMap& index_map, int32_t index) {
  ConvOffsets offsets = {};
  TOPS_UNROLL for (int axis = 0; axis < kImageAxes; ++axis) {
    const int32_t outer = divide(index, index_map.axes[axis]);
    const int32_t position = index - outer * int32_t(index_map.axes[axis].extent);
    offsets.image += position * index_map.image[axis];
    offsets.other += position * index_map.other[axis];
    offsets.at[axis] = position * index_map.moves[axis];
    index = outer;
  }
  offsets.image += index * index_map.image[kImageAxes];
  offsets.other += index * index_map.other[kImageAxes];
  return offsets;
}

// One group's part of an operand, from some term on.
template <class W> struct ConvOperand {
  TOPS_CONSTANT const ConvArgs* args;
  Operand operand;
  int64_t start;
  int32_t first_term;

  TOPS_INLINE ConvOffsets term(int32_t k) const { return map_index(args->terms, first_term + k); }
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

template <class W, bool AlongTerms> struct Im2colRows {
  using Row = ConvOffsets;
  using Term = ConvOffsets;
  enum { kAlongTerms = AlongTerms };
  ConvOperand<W> image;

  TOPS_INLINE Row row(int32_t j) const {
    ConvOffsets offsets = map_index(image.args->columns, j);
    offsets.image += image.start + image.args->origin;
    TOPS_UNROLL for (int axis = 0; axis < kImageAxes; ++axis) offsets.at[axis] += image.args->corner[axis];
    return offsets;
  }
  TOPS_INLINE Term term(int32_t k) const { return image.term(k); }

  TOPS_INLINE bool holds(Row j, Term k) const {
    bool is_inside = true;
    TOPS_UNROLL for (int axis = 0; axis < kImageAxes; ++axis) {
      is_inside =
          is_inside & (uint32_t(j.at[axis]) + uint32_t(k.at[axis]) < uint32_t(image.args->extents[axis]));
    }
    return is_inside;
  }
  TOPS_INLINE typename Lane<W>::Bits fetch(Row j, Term k) const {
    return holds(j, k) ? AnyFloat<W>::read(image.operand, j.image + k.image) : 0;
  }
  TOPS_INLINE Lane<W> lane(typename Lane<W>::Bits bits) const { return image.lane(bits); }
};

// One group's operands.
template <class W> struct ConvGroup {
  using Args = ConvArgs;
  ConvOperand<W> at[Args::kOperands];

  static TOPS_INLINE ConvGroup open(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                                    int32_t group, int32_t first_term) {
    ConvGroup made;
    TOPS_UNROLL for (int n = 0; n < Args::kOperands; ++n) {
      made.at[n] = {&args, {buffers.at[n], args.formats[n]}, group * args.group_steps[n], first_term};
    }
    return made;
  }

  TOPS_INLINE int64_t offset(int operand, int32_t i) const {
    return at[operand].start + i * at[operand].args->row_steps[operand];
  }
  TOPS_INLINE Lane<W> bias(int32_t i) const {
    return AnyFloat<W>::load(at[Args::kBias].operand, offset(Args::kBias, i));
  }

  // A tile multiplies padding as zeros, and its partial sums can overflow. Either leaves a result that is not
  // finite, which this sums again from its own terms alone.
  TOPS_INLINE void repair(TOPS_CONSTANT const Args& args, int32_t i, int32_t j) const {
    const FactorRows<W> x = {at[Args::kX]};
    const Im2colRows<W, true> image = {at[Args::kImage]};
    const ConvOffsets window = image.row(j);
    UnboundedDot<Lane<W>> sum = UnboundedDot<Lane<W>>::none();
    if (args.has_bias) sum = sum.plus(bias(i), 1);
    TOPS_ROLLED for (int32_t k = 0; k < args.terms.count && !isnan(sum.large.a); ++k) {
      const ConvOffsets term = image.term(k);
      if (image.holds(window, term))
        sum = sum.plus(x.lane(x.fetch(x.row(i), term.other)), image.lane(image.fetch(window, term)));
    }
    AnyFloat<W>::store(at[Args::kOut].operand, offset(Args::kOut, i) + window.other, sum.total());
  }
};

// A block has a tile of one group's result, and one part of its terms. `AlongTerms` says that neighbouring
// terms, and not neighbouring columns, are neighbours in the image.
template <class W, class Shape, bool AlongTerms> struct ImplicitGemmConv {
  using Args = ConvArgs;
  using Own = ProductTile<W, Shape>;
  using Shared = typename Own::Stages;
  using X = GatherLoader<typename Own::XSide, FactorRows<W>>;
  using Y = GatherLoader<typename Own::YSide, Im2colRows<W, AlongTerms>>;
  enum { kThreads = Shape::kThreads, kResidentBlocks = Shape::kResident };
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

    const ConvGroup<W> operands = ConvGroup<W>::open(args, buffers, group, first_term);
    Own tile;
    tile.clear(self.index);
    tile.fold(X::open(FactorRows<W>{operands.at[Args::kX]}, self.index, first_i, args.rows),
              Y::open(Im2colRows<W, AlongTerms>{operands.at[Args::kImage]}, self.index, first_j,
                      args.columns.count),
              least<int32_t>(args.part_terms, args.terms.count - first_term), shared);

    uint32_t to_repair = 0;
    TOPS_UNROLL for (int c = 0; c < Shape::kColumns; ++c) {
      const int32_t j = first_j + tile.column(c);
      if (j >= args.columns.count) continue;
      const int64_t start = part * args.part_step + map_index(args.columns, j).other;
      TOPS_UNROLL for (int r = 0; r < Shape::kRows; ++r) {
        const int32_t i = first_i + tile.row(r);
        if (i >= args.rows) continue;
        Lane<W> sum = tile.sum(r, c);
        if (args.has_bias) sum = sum + operands.bias(i);
        AnyFloat<W>::store(operands.at[Args::kOut].operand, start + operands.offset(Args::kOut, i), sum);
        if (!isfinite(sum)) to_repair |= 1u << (c * Shape::kRows + r);
      }
    }
    // Parts are repaired once they have been added.
    if (args.part_terms < args.terms.count) return;
    TOPS_ROLLED for (int n = 0; to_repair != 0; ++n, to_repair >>= 1) {
      if ((to_repair & 1) != 0)
        operands.repair(args, first_i + tile.row(n % Shape::kRows), first_j + tile.column(n / Shape::kRows));
    }
  }
};

// Recomputes the results that are not finite, after another kernel has written them. A thread has one result,
// and neighbouring threads read neighbouring ones in either layout of the channels.
template <class W> struct RepairConv {
  using Args = ConvArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t rows = int64_t(args.groups) * args.rows;
    const int64_t n = self.in_grid();
    if (n >= rows * args.columns.count) return;
    const bool along_rows = args.row_steps[Args::kOut] == 1;
    const int64_t inner = along_rows ? rows : int64_t(args.columns.count);
    const int64_t row = along_rows ? n % inner : n / inner;
    const int32_t i = int32_t(row % args.rows);
    const int32_t j = int32_t(along_rows ? n / inner : n % inner);
    const ConvGroup<W> operands = ConvGroup<W>::open(args, buffers, int32_t(row / args.rows), 0);
    const int64_t offset = operands.offset(Args::kOut, i) + map_index(args.columns, j).other;
    if (!isfinite(AnyFloat<W>::load(operands.at[Args::kOut].operand, offset))) operands.repair(args, i, j);
  }
};

}  // namespace gpu
}  // namespace tops
