// Copies of a stack of small matrices between two layouts. Their runs are too short for `transfer`, but the
// same arrangement repeats in each, so the shuffles that make it are worked out once.
#pragma once

#include "backends/cpu/simd/gather.h"
#include "base/call.h"

namespace tops::cpu {

// Planes of rows and columns. Strides count elements.
struct Box {
  tops_dtype dtype;
  int64_t plane_stride;
  int64_t row_stride;
  int64_t col_stride;

  static Box flat(tops_dtype dtype, int64_t rows, int64_t cols) { return {dtype, rows * cols, cols, 1}; }
  // Whether planes of that many rows and columns are one run of elements.
  bool is_flat(int64_t rows, int64_t cols) const {
    return plane_stride == rows * cols && Matrix{nullptr, dtype, row_stride, col_stride}.is_flat(rows, cols);
  }
};

class BoxCopy {
 public:
  static constexpr int64_t kMaxPlane = 2048;  // elements

  BoxCopy() = default;
  // If the types differ, one of the two must be flat. `planes` is how many will be copied in all.
  BoxCopy(Call call, Box to, Box from, int64_t rows, int64_t cols, int64_t planes);

  void run(std::byte* to, const std::byte* from, int64_t planes) const;

 private:
  class Shuffles;

  void rearrange(std::byte* to, const std::byte* from, int64_t planes) const;

  // What is rearranged, which has one type. It is converted from or to `flat_type_` before or after.
  Box to_;
  Box from_;
  tops_dtype flat_type_;
  bool converts_first_;
  int64_t rows_;
  int64_t cols_;
  const Shuffles* shuffles_;
};

}  // namespace tops::cpu
