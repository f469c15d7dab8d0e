// The GEMM micro-kernel: one register tile, with a pair of rows in each lane.
//
// A strip is the few rows of x that a tile covers (MR, in the terms of BLIS), and is not packed. A panel is
// the packed rows of y that it covers (NR). Each word of the strip is broadcast against a row of the panel.
#pragma once

#include "backends/cpu/gemm/fold.h"
#include "backends/cpu/simd/bytes.h"

namespace tops::cpu::gemm {

// Three quarters of the registers hold the tile, and the rest its operands.
#if defined(TOPS_AVX512) || defined(TOPS_NEON)
inline constexpr int kPanelVectors = 4;
#else
inline constexpr int kPanelVectors = 2;
#endif
inline constexpr int kTileRows = 6;

template <class Fold> constexpr int strip_rows() {
  const int rows = kPanelVectors == 2 && kHasConstants<Fold> ? 4 : kTileRows;
  return kIsCostly<Fold> ? 1 : rows / std::tuple_size_v<typename Fold::State>;
}

// A panel holds, chain after chain, a row of kPanelVectors vectors for each word.
struct Panel {
  const std::byte* data;
  int64_t words;
  int64_t chains;
  int64_t chain_bytes;
};
inline constexpr int64_t kPanelRowBytes = kPanelVectors * kVectorBytes;

// The first chain touches every cache line of a strip, faster than the hardware prefetches them. Prefetching
// the next strip all at once stalls an Intel core, so with 512-bit vectors, where there are enough chains and
// a spare issue slot, the micro-kernel prefetches it as it goes.
inline constexpr bool kPrefetchesInKernel = kVectorBytes == kCacheLine;

// Folds a strip with the first `Vectors` vectors of a panel. The rows of `tile` are kPanelVectors apart. With
// kPrefetchesInKernel, chain n prefetches the memory `ahead` bytes on from row n.
template <int Vectors, class Fold>
[[gnu::noinline, gnu::flatten]] void micro_kernel(const Fold fold, const std::byte* const* strip,
                                                  int64_t ahead, const Panel panel,
                                                  typename Fold::State* __restrict tile) {
  using Word = typename Fold::Word;
  constexpr int kRows = strip_rows<Fold>();
  const int64_t end = panel.words * int64_t{sizeof(Word)};
  const int64_t step = panel.chains * int64_t{sizeof(Word)};
  for (int64_t chain = 0; chain < std::min(panel.chains, panel.words); ++chain) {
    typename Fold::State states[kRows][Vectors];
    TOPS_UNROLL for (auto& row : states) { TOPS_UNROLL for (auto& state : row) state = zero_state<Fold>(); }
    const std::byte* words = panel.data + chain * panel.chain_bytes;
    int64_t at = chain * int64_t{sizeof(Word)};
    [[maybe_unused]] const std::byte* prefetched = strip[chain];
    do {
      if constexpr (kPrefetchesInKernel && std::is_floating_point_v<Word>)
        prefetch(prefetched, 1, at + ahead);
      Vec<Word> y[Vectors];
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) y[v] = read_vector<Word>(words + v * kVectorBytes);
      TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec<Word> x = read_word<Word>(strip[r] + at);
        TOPS_UNROLL for (int v = 0; v < Vectors; ++v) states[r][v] = fold.step(states[r][v], x, y[v]);
      }
      words += kPanelRowBytes;
      at += step;
    } while (at < end);
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
        auto& total = tile[r * kPanelVectors + v];
        total = chain == 0 ? states[r][v] : Fold::merge(total, states[r][v]);
      }
    }
  }
}

}  // namespace tops::cpu::gemm
