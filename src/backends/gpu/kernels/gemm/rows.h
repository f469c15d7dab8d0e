// A matrix operand, and the one order in which every kernel sums a pair of rows: in chunks of kChunk terms,
// each from first to last.
#pragma once

namespace tops {
namespace gpu {

struct Matrix {
  Operand operand;
  int64_t row_stride;
  int64_t column_stride;

  int64_t offset(int64_t row, int64_t column) const { return row * row_stride + column * column_stride; }
};

inline Matrix matrix_at(TOPS_THREAD const Buffers& buffers, int index, MatrixFormat format) {
  return {{buffers.at[index], format.format}, format.row_stride, format.column_stride};
}

// Cascade summation of the chunks' sums. Each level passes its sum on to the next after kChunk of them.
template <class M, class V, int Levels> struct Cascade {
  Sums<V> levels[Levels];

  TOPS_INLINE void clear() {
    TOPS_UNROLL for (int level = 0; level < Levels; ++level) levels[level] = no_sums<V>();
  }

  // `count` is how many chunks there have been, with this one.
  TOPS_INLINE void add(Sums<V> chunk, int64_t count) {
    levels[0] = M::merge(levels[0], chunk);
    TOPS_UNROLL for (int level = 1; level < Levels; ++level) {
      if (count % kChunk != 0) break;
      levels[level] = M::merge(levels[level], levels[level - 1]);
      levels[level - 1] = no_sums<V>();
      count /= kChunk;
    }
  }

  TOPS_INLINE Sums<V> total() const {
    Sums<V> sums = levels[0];
    TOPS_UNROLL for (int level = 1; level < Levels; ++level) sums = M::merge(levels[level], sums);
    return sums;
  }
};

template <class W> Slice<LaneOf<W>> slice_of(TOPS_CONSTANT const PairArgs& args, Pair<LaneOf<W>> units) {
  return {parameter_in<W>(args.parameter), LaneOf<W>(args.width), units};
}

// One pair, summed by one thread.
template <class W, class X, class Y> struct SinglePair {
  using V = LaneOf<W>;
  Matrix x;
  Matrix y;
  int64_t i;
  int64_t j;
  int64_t width;

  template <class M, bool IsUsual> TOPS_INLINE Sums<V> fold(Slice<V> slice) const {
    Cascade<M, V, kMaxLevels> cascade;
    cascade.clear();
    TOPS_ROLLED for (int64_t first = 0; first < width; first += kChunk) {
      Sums<V> sums = no_sums<V>();
      TOPS_ROLLED for (int64_t k = first; k < least<int64_t>(first + kChunk, width); ++k) {
        sums = M::step(sums, load_one<W, X>(x.operand, x.offset(i, k)),
                       load_one<W, Y>(y.operand, y.offset(j, k)), slice);
      }
      cascade.add(sums, first / kChunk + 1);
    }
    return cascade.total();
  }
};

template <class M, class W, class X, class Y>
TOPS_INLINE Reduced<LaneOf<W>> reduce_pair(TOPS_CONSTANT const PairArgs& args,
                                           TOPS_THREAD const Buffers& buffers, int64_t i, int64_t j) {
  const SinglePair<W, X, Y> pair = {matrix_at(buffers, kPairX, args.x), matrix_at(buffers, kPairY, args.y), i,
                                    j, args.width};
  auto reduced = unscaled(no_sums<LaneOf<W>>());
  TOPS_ROLLED for (int pass = kFirstPass; pass <= Passes<M>::kLast && Passes<M>::wants(reduced, pass);
                   ++pass) {
    reduced = Passes<M>::take(reduced, Passes<M>::fold(pair, slice_of<W>(args, reduced.units), pass), pass);
  }
  return reduced;
}

}  // namespace gpu
}  // namespace tops
