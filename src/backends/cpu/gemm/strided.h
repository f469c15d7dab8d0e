// A matrix of the type that a kernel computes in.
#pragma once

#include <cstdint>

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

}  // namespace tops::cpu::gemm
