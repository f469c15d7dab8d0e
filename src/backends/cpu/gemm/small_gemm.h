// A single-threaded GEMM for small matrices that are in the cache already, and padded so that there is no
// edge case. attention calls it from its own loops. It has the register tile of micro_kernel.h, but
// sums in plain order, so its bits are not matmul's.
#pragma once

#include "backends/cpu/gemm/micro_kernel.h"
#include "backends/cpu/gemm/strided.h"
#include "backends/cpu/parallel/workers.h"
#include "backends/cpu/simd/gather.h"

namespace tops::cpu::gemm {

template <class T> inline constexpr int64_t kPanelColumns = int64_t{kPanelVectors} * Vec<T>::kLanes;

template <class T> Matrix matrix_of(Strided<T> x) { return row_major(x.data, kDtypeOf<T>, x.row_stride); }

// An odd number of cache lines, so that rows fall in different cache sets.
template <class T> int64_t padded_stride(int64_t columns) {
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  return (ceil_div(columns, kLine) | 1) * kLine;
}

// Allocates a matrix that is padded to whole tiles.
template <class T>
Strided<T> padded_matrix(Scratch& scratch, int64_t rows, int64_t columns, bool is_zeroed = true) {
  const int64_t stride = padded_stride<T>(columns);
  const int64_t count = round_up(rows, kTileRows) * stride;
  return {is_zeroed ? scratch.take_zeroed<T>(count) : scratch.take<T>(count), stride};
}

// A matrix whose rows are contiguous within each panel of kPanelColumns.
template <class T> struct Panels {
  static Panels of(Strided<T> plain) { return {plain.data, plain.row_stride, kPanelColumns<T>}; }

  T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column / kPanelColumns<T> * panel_stride + column % kPanelColumns<T>;
  }

  Panels from(int64_t row, int64_t column) const { return {at(row, column), row_stride, panel_stride}; }
  const T* row(int64_t index) const { return data + index * row_stride; }

  T* data;
  int64_t row_stride;
  int64_t panel_stride;
};

// M, N and K.
struct Extents {
  int64_t rows;
  int64_t columns;
  int64_t terms;
};

template <int Vectors, class T, class Right>
[[gnu::noinline]] void small_micro_kernel(Strided<T> to, Strided<T> a, Right b, int64_t terms,
                                          bool accumulate) {
  using V = Vec<T>;
  V sums[kTileRows][Vectors];
  TOPS_UNROLL for (auto& row : sums) { TOPS_UNROLL for (V& sum : row) sum = 0; }
  const T* column = a.data;
  for (int64_t k = 0; k < terms; ++k, column += a.column_stride) {
    V y[Vectors];
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) y[v] = load(b.row(k) + v * V::kLanes);
    TOPS_UNROLL for (int r = 0; r < kTileRows; ++r) {
      const V x = column[r * a.row_stride];
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(x, y[v], sums[r][v]);
    }
  }
  // Adding zero clears the sign of a sum that underflowed, as one more term of zero would.
  TOPS_UNROLL for (int r = 0; r < kTileRows; ++r) {
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
      T* element = to.row(r) + v * V::kLanes;
      store(element, sums[r][v] + (accumulate ? load(element) : V(0)));
    }
  }
}

// Sets `to` to a b, or adds that to it. `b` is Panels, or anything else with its `from` and
// `row`. It works on whole tiles of rows and whole vectors of columns. Terms of zero at the end change no
// bit.
template <class T, class Right>
void small_gemm(Strided<T> to, Strided<T> a, Right b, Extents extents, bool accumulate = false) {
  constexpr int64_t kChain = 128;
  for (int64_t first = 0; first == 0 || first < extents.terms; first += kChain, accumulate = true) {
    const int64_t terms = std::min(kChain, extents.terms - first);
    for (int64_t column = 0; column < extents.columns;) {
      const bool is_whole = extents.columns - column > kPanelColumns<T> - Vec<T>::kLanes;
      const auto tile =
          is_whole ? small_micro_kernel<kPanelVectors, T, Right> : small_micro_kernel<1, T, Right>;
      for (int64_t row = 0; row < extents.rows; row += kTileRows)
        tile(to.at(row, column), a.at(row, first), b.from(first, column), terms, accumulate);
      column += is_whole ? kPanelColumns<T> : Vec<T>::kLanes;
    }
  }
}

}  // namespace tops::cpu::gemm
