// The kernel that packs nothing. It folds any pairs of rows, as many at a time as a vector has lanes. It
// serves an x of a few rows, where memory is the bound, and pairs that are picked out one by one.
#pragma once

#include "backends/cpu/gemm/row_reader.h"
#include "backends/cpu/simd/bytes.h"

namespace tops::cpu::gemm {

// Pair n is row x[n] with row y[n], and its results are in lane n.
struct Pairs {
  RowSelection x;
  RowSelection y;
  int64_t count;
};

// Transposes in place the square of every `stride`-th vector. Word is float or double, and gives only the
// size.
template <class Word> void transpose_every(void* vectors, int64_t stride);

// Writes, for each word of the rows, a vector with that word of row n in lane n.
template <class Word> void transpose_rows(const std::byte* const* rows, int64_t vectors, void* words);

// Lane n of the result is the lanes of states[n], merged from first to last. Overwrites the states.
template <class Fold> TOPS_INLINE typename Fold::State merge_lanes(typename Fold::State* states) {
  using Word = typename Fold::Word;
  for (auto& sum : states[0]) transpose_every<FloatOf<Word>>(&sum, std::ssize(states[0]));
  typename Fold::State total = states[0];
  TOPS_ROLLED for (int n = 1; n < kLanes<Word>; ++n) total = Fold::merge(total, states[n]);
  return total;
}

// A fold whose constants differ from pair to pair has `for_pair`, which broadcasts one pair's over all lanes.
template <class Fold> TOPS_INLINE Fold fold_for_pair(const Fold& fold, int64_t n) {
  if constexpr (requires { fold.for_pair(n); }) return fold.for_pair(n);
  return fold;
}

// A chain in each lane. Several pairs run together to hide the latency of a step. The rows of y hold elements
// of type Y, of which the last vector has `tail`, and the memory that lies `ahead` bytes on from them is
// prefetched.
template <class Y, class Fold>
[[gnu::noinline, gnu::flatten]] typename Fold::State fold_along(const Fold fold, const std::byte* const* x,
                                                                const std::byte* const* y, int64_t count,
                                                                int64_t vectors, int64_t tail,
                                                                int64_t ahead) {
  using Word = typename Fold::Word;
  constexpr int kUnroll = kIsCostly<Fold> ? 1 : std::min<int>(kLanes<Word>, 4);
  typename Fold::State done[kLanes<Word>];
  int64_t first = 0;
  TOPS_ROLLED for (; first < count; first += kUnroll) {
    typename Fold::State states[kUnroll];
    TOPS_UNROLL for (auto& state : states) state = zero_state<Fold>();
    const auto step = [&](int64_t at, auto read) {
      TOPS_UNROLL for (int n = 0; n < kUnroll; ++n) {
        const Y* from = reinterpret_cast<const Y*>(y[first + n]) + at;
        prefetch<3>(from, 1, ahead);
        states[n] =
            fold_for_pair(fold, first + n)
                .step(states[n], read_vector<Word>(x[first + n] + at * int64_t{sizeof(Word)}), read(from));
      }
    };
    const int64_t whole = (vectors - (tail < kLanes<Word> ? 1 : 0)) * kLanes<Word>;
    for (int64_t at = 0; at < whole; at += kLanes<Word>) step(at, [](const Y* from) { return load(from); });
    if constexpr (std::is_floating_point_v<Word>) {
      if (tail < kLanes<Word>)
        step(whole, [tail](const Y* from) { return load_first<VectorOf<Y>>(from, tail); });
    }
    TOPS_UNROLL for (int n = 0; n < kUnroll; ++n) done[first + n] = states[n];
  }
  TOPS_ROLLED for (; first < kLanes<Word>; ++first) done[first] = done[count - 1];
  return merge_lanes<Fold>(done);
}

class UnpackedKernel {
 public:
  UnpackedKernel(const RowLayout& layout, Scratch& scratch)
      : layout_(layout), x_(layout, scratch), y_(layout, scratch) {}

  const RowLayout& layout() const { return layout_; }

  // Lanes past the last pair repeat it.
  template <class Fold> [[gnu::noinline]] typename Fold::State fold(const Fold& fold, const Pairs& pairs) {
    if constexpr (std::is_floating_point_v<typename Fold::Word>) {
      if (layout_.chains == 1) return fold_across(fold, pairs);
    }
    typename Fold::State pending[kMaxLevels];
    for (int64_t slab = 0, slabs = layout_.slabs();; ++slab) {
      const bool last = slab + 1 == slabs;
      const auto part = fold_slab(fold, pairs, slab);
      const auto state = merge_slab<Fold>(part, slab, last, pending, 1);
      if (last) return state;
    }
  }

  const std::byte* const* x_rows(const Pairs& pairs, int64_t slab) {
    return x_.read(pairs.x, pairs.count, slab);
  }
  const std::byte* const* y_rows(const Pairs& pairs, int64_t slab) {
    return y_.read(pairs.y, pairs.count, slab);
  }

 private:
  static constexpr int kMaxLevels = 64;

  template <class Fold> typename Fold::State fold_slab(const Fold& fold, const Pairs& pairs, int64_t slab) {
    using Word = typename Fold::Word;
    const std::byte* const* x = x_rows(pairs, slab);
    const int64_t vectors = layout_.vectors(slab);
    // Whole groups of the rows that fold_along takes together, and little enough for the first-level cache.
    const int64_t group = 4 * pairs.y.rows->row_bytes();
    const int64_t ahead =
        pairs.y.step * group *
        std::clamp<int64_t>(kPrefetchDistance / std::max<int64_t>(4 * layout_.bytes(0), 1), 1, 4);
    if constexpr (std::is_floating_point_v<Word>) {
      const tops_dtype dtype = pairs.y.rows->dtype();
      const bool is_readable = dtype == kDtypeOf<Word> || (kConvertsInLoop<Fold> && is_half(dtype));
      if (const std::byte* const* y = is_readable ? y_.read_unpadded(pairs.y, pairs.count, slab) : nullptr) {
        const int64_t tail = layout_.elements(slab).count - (vectors - 1) * kLanes<Word>;
        if constexpr (kConvertsInLoop<Fold>) {
          if (dtype == TOPS_FLOAT16)
            return fold_along<Float16>(fold, x, y, pairs.count, vectors, tail, ahead);
          if (dtype == TOPS_BFLOAT16)
            return fold_along<BFloat16>(fold, x, y, pairs.count, vectors, tail, ahead);
        }
        return fold_along<Word>(fold, x, y, pairs.count, vectors, tail, ahead);
      }
    }
    return fold_along<Word>(fold, x, y_rows(pairs, slab), pairs.count, vectors, kLanes<Word>, ahead);
  }

  // For rows that are a single chain: they are transposed, and each pair keeps to its lane.
  template <class Fold> typename Fold::State fold_across(const Fold& fold, const Pairs& pairs) {
    using Word = typename Fold::Word;
    Vec<Word> x[RowLayout::kChainWords];
    Vec<Word> y[RowLayout::kChainWords];
    transpose_rows<Word>(x_rows(pairs, 0), layout_.vectors(0), x);
    transpose_rows<Word>(y_rows(pairs, 0), layout_.vectors(0), y);
    auto state = zero_state<Fold>();
    for (int64_t k = 0, words = layout_.words(0); k < words; ++k) state = fold.step(state, x[k], y[k]);
    return state;
  }

  RowLayout layout_;
  RowReader x_;
  RowReader y_;
};

}  // namespace tops::cpu::gemm
