// An operand of any type and strides, seen as a matrix with a slice in each row.
#pragma once

#include <optional>

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/simd/gather.h"
#include "base/call.h"
#include "layout/axes.h"

namespace tops::cpu::gemm {

class Rows {
 public:
  // Slices lie along `axes`, and both they and their elements are numbered in row-major order.
  Rows(const tops_operand& x, AxisSet axes);
  static Rows along_last_axis(const tops_operand& x) {
    return {x, x.rank == 0 ? 0 : AxisSet{1} << (x.rank - 1)};
  }
  static Rows contiguous(void* data, tops_dtype dtype, int64_t count, int64_t width);

  tops_dtype dtype() const { return corner_.dtype; }
  int64_t count() const { return slices_.count; }
  int64_t width() const { return elements_.count; }

  // Whether this is a row-major matrix of `type`, with any row stride. Only then are the next three valid.
  bool is_plain(tops_dtype type) const { return plain_ && type == dtype(); }
  int64_t row_stride() const { return corner_.row_stride; }
  int64_t row_bytes() const { return row_bytes_; }
  std::byte* row(int64_t index) const { return corner_.data + index * row_bytes_; }

  // Whether all rows are the same one.
  bool is_broadcast() const { return slices_.rank() == 1 && corner_.row_stride == 0; }

  // Whether neighbouring rows are neighbours in memory, as in a transposed matrix.
  bool is_transposed() const {
    return corner_.row_stride == 1 && corner_.col_stride != 1 && elements_.rank() == 1;
  }
  // Some rows of a transposed operand as a matrix. Empty if it is not transposed, or they are not evenly
  // spaced.
  std::optional<Matrix> as_transposed(Range rows) const;

  // Copies part of the matrix to or from memory of another type, whose rows are `stride` elements apart.
  void read(Range rows, Range elements, tops_dtype type, void* to, int64_t stride) const {
    read(rows, elements, row_major(to, type, stride));
  }
  void write(Range rows, Range elements, tops_dtype type, const void* from, int64_t stride) const {
    write(rows, elements, row_major(const_cast<void*>(from), type, stride));
  }
  // The same for memory in any layout.
  void read(Range rows, Range elements, Matrix to) const;
  void write(Range rows, Range elements, Matrix from) const;

  // Whether those copies would go in pieces that are small, or contiguous neither way.
  bool is_scattered() const;

 private:
  // Some axes, merged where they can be, and at least one. Every call makes several, and a LoopNest is five
  // times the size.
  struct Walk {
    Walk(const Dims& all_extents, const Dims& all_strides, AxisSet axes);

    int rank() const { return extents.rank(); }
    int64_t offset(int64_t index) const;
    // The part of `range` from `index` on that lies along the innermost axis.
    Range inner_run(Range range, int64_t index) const;

    Dims extents;
    Dims strides;
    int64_t count = 1;
  };

  Rows(std::byte* data, tops_dtype dtype, const Dims& shape, const Dims& strides, AxisSet axes);

  template <class Visit> void for_each_piece(Range rows, Range elements, Visit visit) const;

  Walk slices_;
  Walk elements_;
  Matrix corner_;  // the innermost axis of each nest
  int64_t row_bytes_;
  bool plain_;
};

// A choice of rows: those in `list`, or else first, first + step, ... where `step` is 0 or 1.
struct RowSelection {
  static RowSelection run(const Rows& rows, int64_t first) { return {&rows, nullptr, first, 1}; }
  static RowSelection repeated(const Rows& rows, int64_t row) { return {&rows, nullptr, row, 0}; }
  static RowSelection listed(const Rows& rows, const int64_t* list) { return {&rows, list, 0, 0}; }

  int64_t operator[](int64_t n) const { return list != nullptr ? list[n] : first + n * step; }
  friend bool operator==(const RowSelection&, const RowSelection&) = default;

  const Rows* rows = nullptr;
  const int64_t* list = nullptr;
  int64_t first = 0;
  int64_t step = 0;
};

}  // namespace tops::cpu::gemm
