// A matrix of the type that a kernel computes in.
#pragma once

#include "backends/cpu/gemm/micro_kernel.h"
#include "backends/cpu/parallel/workers.h"
#include "backends/cpu/simd/gather.h"

namespace tops::cpu::gemm {

template <class T> struct Strided {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  T* row(int64_t index) const { return data + index * row_stride; }
  Strided at(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Strided transposed() const { return {data, column_stride, row_stride}; }
};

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

}  // namespace tops::cpu::gemm
