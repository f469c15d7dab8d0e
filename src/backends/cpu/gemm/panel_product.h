// A small GEMM on one thread, for kernels that pack their own right operand: attention, lstm and gru.
#pragma once

#include "backends/cpu/gemm/register_tile.h"

namespace tops::cpu::gemm {

// A matrix whose rows are contiguous within each panel of kPanelColumns.
template <class T> struct Panels {
  static constexpr int64_t kColumns = kPanelColumns<typename VectorOf<T>::Lane>;

  static Panels of(Strided<T> plain) { return {plain.data, plain.row_stride, kColumns}; }

  T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column / kColumns * panel_stride + column % kColumns;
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

// How far ahead the rows of a matrix that is read in place are prefetched.
inline constexpr int64_t kRowsAhead = 32;

// Terms that are summed in plain order before they join the result.
inline constexpr int64_t kChain = 128;

// Sets `to` to a b, or adds that to it, on this thread. It works on whole vectors of columns. The bits are
// not matmul's. Terms of zero at the end change none of them.
template <class T, class Stored>
void multiply(const Strided<T>& to, const Strided<T>& a, const Panels<Stored>& b, const Extents& extents,
              bool accumulate = false);

// A matrix whose rows are padded to whole vectors. The padding is never used, but is zeroed, since it could
// be slow to multiply.
template <class T> Strided<T> padded_rows(Scratch& scratch, int64_t rows, int64_t columns) {
  const int64_t stride = padded_stride<T>(columns);
  const bool is_padded = columns % Vec<T>::kLanes != 0;
  return {is_padded ? scratch.take_zeroed<T>(rows * stride) : scratch.take<T>(rows * stride), stride};
}

}  // namespace tops::cpu::gemm
