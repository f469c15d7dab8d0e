// What the micro-kernels of matmul, conv and attention share: tiles of every height and width, and
// prefetching.
#pragma once

#include "backends/cpu/gemm/micro_kernel.h"
#include "backends/cpu/gemm/strided.h"

namespace tops::cpu::gemm {

template <class T> inline constexpr int64_t kPanelColumns = int64_t{kPanelVectors} * Vec<T>::kLanes;

// Sums that start at 0, in registers.
template <class T, int Rows, int Vectors> struct RegisterTile {
  using V = Vec<T>;

  TOPS_INLINE RegisterTile() {
    TOPS_UNROLL for (auto& row : sums) { TOPS_UNROLL for (V& sum : row) sum = 0; }
  }

  // Adds a term: factor(r, v) times vector v of the weights, to that vector of row r.
  template <class Stored, class Factor> TOPS_INLINE void add(const Stored* weights, Factor factor) {
    V y[Vectors];
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) y[v] = load(weights + v * V::kLanes);
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(factor(r, v), y[v], sums[r][v]);
    }
  }

  // Calls visit(sum, r, v) for each.
  template <class Visit> TOPS_INLINE void for_each(Visit visit) {
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) visit(sums[r][v], r, v);
    }
  }

  // NaN in the lanes where some sum is not finite, and 0 in the others. It goes pairwise, since one long
  // chain would hold up the next tile.
  template <int First = 0, int Count = Rows* Vectors> TOPS_INLINE V non_finite() const {
    if constexpr (Count == 1) {
      const V sum = sums[First / Vectors][First % Vectors];
      return sum - sum;  // NOLINT(misc-redundant-expression)
    } else {
      return non_finite<First, Count / 2>() | non_finite<First + Count / 2, Count - Count / 2>();
    }
  }

  TOPS_INLINE void accumulate(const T* from, int64_t stride) {
    for_each([=](V& sum, int r, int v) { sum = load(from + r * stride + v * V::kLanes) + sum; });
  }
  TOPS_INLINE void store_to(T* to, int64_t stride) {
    for_each([=](V sum, int r, int v) { store(to + r * stride + v * V::kLanes, sum); });
  }
  TOPS_INLINE void write(T* to, int64_t stride, bool accumulates) {
    if (accumulates) accumulate(to, stride);
    store_to(to, stride);
  }

  V sums[Rows][Vectors];
};

// Memory that a micro-kernel prefetches as it goes. It need not be valid.
struct Prefetch {
  template <int Lines = 1, int Locality = 2> TOPS_INLINE void next() {
    prefetch<Locality>(nullptr, int64_t{Lines} * kCacheLine, static_cast<int64_t>(address));
    address += step;
  }

  uintptr_t address;
  int64_t step;  // in bytes, for each call of `next`: in a GEMM, for every two terms
};

template <class T, class Function> struct TileKernels {
  // The columns are rounded up to whole vectors.
  Function of(int64_t rows, int64_t columns) const {
    return all[static_cast<uint64_t>(columns - 1) / Vec<T>::kLanes * kTileRows + rows - 1];
  }

  std::array<Function, size_t{kTileRows} * kPanelVectors> all;
};

// Kernel<Stored, Rows, Vectors>::run, for each tile of T that fits the registers.
template <template <class, int, int> class Kernel, class T, class Stored = T> constexpr auto tile_kernels() {
  return []<int... N>(std::integer_sequence<int, N...>) {
    return TileKernels<T, decltype(&Kernel<Stored, 1, 1>::run)>{
        {Kernel<Stored, N % kTileRows + 1, N / kTileRows + 1>::run...}};
  }
  (std::make_integer_sequence<int, kTileRows * kPanelVectors>());
}

// Some rows in tiles of about equal height, since a low tile would wait for its own sums.
struct Heights {
  Heights(int64_t rows, int64_t tiles) : count(tiles), low(rows / tiles), higher(rows % tiles) {}
  explicit Heights(int64_t rows) : Heights(rows, ceil_div(rows, kTileRows)) {}

  int64_t count;
  int64_t low;
  int64_t higher;  // how many, at the start, have one more row
};

// Calls visit(rows) for each of those.
template <class Visit> void for_each_tile(Range all, const Heights& heights, Visit visit) {
  for (int64_t tile = 0, first = all.first; tile < heights.count; ++tile) {
    const Range rows = {first, heights.low + (tile < heights.higher ? 1 : 0)};
    first = rows.end();
    visit(rows);
  }
}
template <class Visit> void for_each_tile(Range all, Visit visit) {
  for_each_tile(all, Heights(all.count), visit);
}

}  // namespace tops::cpu::gemm
