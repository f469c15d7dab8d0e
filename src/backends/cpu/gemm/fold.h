// The fold, which is the GEMM's inner operation, and the one order in which it is applied.
//
// A fold reduces a pair of rows to a few sums. For a matrix product it is multiply-add (dot_folds.h). Rows
// are read as words, each as wide as a lane, and a fold defines:
//
//   Word    float, double, or an integer that may hold several elements
//   State   the accumulators: a std::array of vectors, which starts as zeros
//   step    takes one word of each row into every lane; words of zeros must change nothing
//   merge   combines the states of two parts of a row
//
// Float sums depend on their order, so two kernels give the same bits only if they share one. A row is cut
// into slabs, which are the GEMM's blocks along K. Within a slab there are several interleaved accumulators,
// called chains: word k goes to chain k % chains. Each chain is summed from first to last, the chains are
// merged from first to last, and slabs are merged pairwise. With as many chains as a vector has lanes, this
// order suits both a kernel with a pair in each lane (micro_kernel.h) and one with a row along the lanes
// (unpacked_kernel.h), and no sum is long enough to lose accuracy.
#pragma once

#include <array>
#include <bit>
#include <limits>

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/simd/elements.h"

// Register tiles are arrays, which stay in registers only if every loop over them is unrolled.
#define TOPS_UNROLL _Pragma("GCC unroll 16")
// For short loops around long bodies, where unrolling only adds code.
#define TOPS_ROLLED _Pragma("GCC unroll 1")

namespace tops::cpu::gemm {

inline constexpr int64_t kVectorBytes = sizeof(Vec<float>);
template <class Word> inline constexpr int64_t kLanes = Vec<Word>::kLanes;

// Rows need only be aligned to their elements, which can be smaller than a word.
template <class Word> TOPS_INLINE Word read_word(const std::byte* from) {
  Word value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

template <class Element> TOPS_INLINE VectorOf<Element> read_vector(const std::byte* from) {
  return load(reinterpret_cast<const Element*>(from));
}

// Lane n in every lane.
template <class T> TOPS_INLINE Vec<T> broadcast_lane(const Vec<T>& x, int64_t n) {
  return read_word<T>(reinterpret_cast<const std::byte*>(&x) + n * int64_t{sizeof(T)});
}

// How rows of `width` elements, read as `dtype`, are cut into slabs and chains.
struct RowLayout {
  // The roundings in a chain are most of a result's error bound.
  static constexpr int64_t kChainWords = 64;

  template <class Word> static RowLayout of(tops_dtype dtype, int64_t width) {
    RowLayout layout = {dtype, width, sizeof(Word), kChainWords * kVectorBytes / element_size(dtype), 1};
    // Integers sum to the same in any order, and chains of a few words would cost more to merge than to run.
    if (std::is_floating_point_v<Word> && layout.words(0) > kChainWords) layout.chains = kLanes<Word>;
    return layout;
  }

  // An empty row is read as one word of zeros.
  int64_t slabs() const { return width <= slab_elements ? 1 : ceil_div(width, slab_elements); }
  Range elements(int64_t slab) const { return Range{0, width}.part(slab * slab_elements, slab_elements); }
  int64_t bytes(int64_t slab) const { return elements(slab).count * element_size(dtype); }
  int64_t words(int64_t slab) const {
    const int64_t used = permute != nullptr ? vectors(slab) * kVectorBytes : bytes(slab);
    return std::max<int64_t>(ceil_div(used, word_bytes), 1);
  }
  int64_t vectors(int64_t slab) const {
    return std::max<int64_t>((bytes(slab) + kVectorBytes - 1) / kVectorBytes, 1);
  }
  // How many states merge_slab may have to keep.
  int levels() const { return static_cast<int>(std::bit_width(static_cast<uint64_t>(slabs() - 1))); }

  tops_dtype dtype;
  int64_t width;
  int64_t word_bytes;
  int64_t slab_elements;
  int64_t chains;
  // Vectors of zeros after each row, beyond those that fill up its last one.
  int64_t padding = 0;
  // Optional: permutes the elements within each vector of a row. False if the fold cannot take that row.
  bool (*permute)(std::byte* row, int64_t vectors) = nullptr;
};

// Pairwise merging, one slab at a time. The state of 2^level slabs is pending at each level where the slab's
// number has that bit. This calls merge(level) for those that the slab's state takes in, and returns the
// level at which the result is to wait. After the last slab it is the state of the whole row.
template <class Merge> TOPS_INLINE int merge_pending(int64_t slab, bool last, Merge merge) {
  int level = 0;
  for (; (slab >> level) != 0; ++level) {
    if (((slab >> level) & 1) != 0) {
      merge(level);
    } else if (!last) {
      break;
    }
  }
  return level;
}

// The same for one state, whose pending ones are `stride` apart.
template <class Fold, class State>
TOPS_INLINE State merge_slab(State state, int64_t slab, bool last, State* pending, int64_t stride) {
  const int level =
      merge_pending(slab, last, [&](int at) { state = Fold::merge(pending[at * stride], state); });
  if (!last) pending[level * stride] = state;
  return state;
}

// Which NaN comes out, and the sign of a sum that underflowed to zero, differ between the kernels. So each
// passes its values through this.
template <class T> TOPS_INLINE Vec<T> canonical(Vec<T> value) {
  return select(isnan(value), Vec<T>(std::numeric_limits<T>::quiet_NaN()), value + 0);
}

// A base for folds whose states merge by addition.
template <class W, int Sums> struct AddingFold {
  using Word = W;
  using V = Vec<Word>;
  using State = std::array<V, Sums>;

  TOPS_INLINE static State merge(State s, State t) {
    TOPS_UNROLL for (int n = 0; n < Sums; ++n) s[n] = s[n] + t[n];
    return s;
  }
};

// A fold sets kCostly if its step is so long that kernels gain nothing by unrolling it.
template <class Fold> inline constexpr bool kIsCostly = requires { requires Fold::kCostly; };

// A fold sets kReadsHalves if it is so cheap that float16 and bfloat16 must be converted in its loop, and not
// beforehand, to keep up with memory.
template <class Fold> inline constexpr bool kConvertsInLoop = requires { requires Fold::kReadsHalves; };

// A fold sets kConstants if its step needs registers for more than its operands and one result.
template <class Fold> inline constexpr bool kHasConstants = requires { requires Fold::kConstants; };

template <class Fold> TOPS_INLINE typename Fold::State zero_state() {
  typename Fold::State state;
  TOPS_UNROLL for (auto& sum : state) sum = 0;
  return state;
}

}  // namespace tops::cpu::gemm
