// What the micro-kernels of matmul and conv share: tiles of every height and width, and prefetching.
#pragma once

#include "backends/cpu/gemm/small_gemm.h"

namespace tops::cpu::gemm {

// Sums that start at 0, in registers.
template <class T, int Rows, int Vectors> struct RegisterTile {
  using V = Vec<T>;

  TOPS_INLINE RegisterTile() {
    TOPS_UNROLL for (auto& row : sums) { TOPS_UNROLL for (V& sum : row) sum = 0; }
  }

  // Adds a term: factor(r, v) times vector v of the weights, to that vector of row r.
  template <class Factor> TOPS_INLINE void add(const T* weights, Factor factor) {
    V y[Vectors];
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) y[v] = load(weights + v * V::kLanes);
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(factor(r, v), y[v], sums[r][v]);
    }
  }

  TOPS_INLINE void write(T* to, int64_t stride, bool accumulates) {
    if (accumulates) {
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
        TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = load(to + r * stride + v * V::kLanes) + sums[r][v];
        }
      }
    }
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) store(to + r * stride + v * V::kLanes, sums[r][v]);
    }
  }

  V sums[Rows][Vectors];
};

// Memory that a micro-kernel prefetches as it goes. It need not be valid.
struct Prefetch {
  template <int Lines = 1> TOPS_INLINE void next() {
    prefetch(nullptr, int64_t{Lines} * kCacheLine, static_cast<int64_t>(address));
    address += step;
  }

  uintptr_t address;
  int64_t step;  // in bytes, for every two terms
};

template <class T, class Function> struct TileKernels {
  // The columns are rounded up to whole vectors.
  Function of(int64_t rows, int64_t columns) const {
    return all[static_cast<uint64_t>(columns - 1) / Vec<T>::kLanes * kTileRows + rows - 1];
  }

  std::array<Function, size_t{kTileRows} * kPanelVectors> all;
};

// Kernel<T, Rows, Vectors>::run, for each tile that fits the registers.
template <template <class, int, int> class Kernel, class T> constexpr auto tile_kernels() {
  return []<int... N>(std::integer_sequence<int, N...>) {
    return TileKernels<T, decltype(&Kernel<T, 1, 1>::run)>{
        {Kernel<T, N % kTileRows + 1, N / kTileRows + 1>::run...}};
  }
  (std::make_integer_sequence<int, kTileRows * kPanelVectors>());
}

// Cuts some rows into tiles of about equal height, since a low tile would wait for its own sums. Calls
// visit(rows) for each.
template <class Visit> void for_each_tile(Range all, Visit visit) {
  const int64_t tiles = ceil_div(all.count, kTileRows);
  const int64_t height = all.count / tiles;
  const int64_t higher = all.count % tiles;
  for (int64_t tile = 0, first = all.first; tile < tiles; ++tile) {
    const Range rows = {first, height + (tile < higher ? 1 : 0)};
    first = rows.end();
    visit(rows);
  }
}

}  // namespace tops::cpu::gemm
