// Copies between strided memory and the contiguous tiles that loops work on, converting types on the way.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace tops::cpu {

// Elements in rows and columns. Strides count elements, and may be zero or negative.
struct Matrix {
  std::byte* data;
  tops_dtype dtype;
  int64_t row_stride;
  int64_t col_stride;

  Matrix at(int64_t row, int64_t col) const {
    return {data + (row * row_stride + col * col_stride) * element_size(dtype), dtype, row_stride,
            col_stride};
  }
  Matrix transposed() const { return {data, dtype, col_stride, row_stride}; }
  // Whether that many rows and columns are one run of elements.
  bool is_flat(int64_t rows, int64_t cols) const {
    return (col_stride == 1 || cols == 1) && (row_stride == cols || rows == 1);
  }
};

inline Matrix row_major(void* data, tops_dtype dtype, int64_t row_stride) {
  return {static_cast<std::byte*>(data), dtype, row_stride, 1};
}

// Copies between any two layouts and types, on the calling thread, with vectors wherever `to` has contiguous
// rows or columns: transposes, reversals, broadcasts and interleaved channels included. The two must not
// overlap.
void transfer(Matrix to, Matrix from, int64_t rows, int64_t cols);

}  // namespace tops::cpu
