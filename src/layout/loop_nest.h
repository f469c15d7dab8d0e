// src/layout reasons about shapes and strides, and never reads an element. The ops and all backends share it.
//
//   loop_nest.h  This file: nested loops over several strided operands, with their axes sorted and merged
//   lines.h      Operands as a batch of one-dimensional lines along one axis, as scans and sorts need
//   broadcast.h  NumPy's broadcasting
//   axes.h       Sets of axes, and the shapes that reductions leave
//   overlap.h    Whether strided operands share memory
//
// To visit the elements of `out`, and of an `x` that broadcasts to it, in the order of out's memory:
//
//   LoopNest nest(shape_of(out));
//   nest.add_operand(strides_of(out));
//   nest.add_operand(broadcast_strides(x, out.rank));
//   nest.sort_by(0);
//   nest.merge();  // leaves one axis if both are contiguous and of one shape
//   for (int64_t i = 0; i < nest.count(); ++i) {
//     const LoopNest::Offsets at = nest.offsets(i);  // at[0] in out and at[1] in x, in elements
//   }
#pragma once

#include <array>
#include <cstdint>

#include "base/dims.h"

namespace tops {

// Axes run from the outermost to the innermost. Strides and offsets count elements.
class LoopNest {
 public:
  static constexpr int kMaxOperands = 10;
  using Offsets = std::array<int64_t, kMaxOperands>;

  explicit LoopNest(const Dims& shape) : shape_(shape) {}

  // Returns the operand's index.
  int add_operand(const Dims& strides) {
    strides_[operand_count_] = strides;
    return operand_count_++;
  }

  int rank() const { return shape_.rank(); }
  int operand_count() const { return operand_count_; }
  int64_t extent(int axis) const { return shape_[axis]; }
  int64_t stride(int operand, int axis) const { return strides_[operand][axis]; }
  int64_t count() const;

  // Reorders the axes so that `operand` is walked in the order of its memory.
  void sort_by(int operand);

  // Drops axes of one element, and merges neighbouring axes that every operand steps through as one. The
  // order of visits stays the same.
  void merge();

  // Adds outer axes of one element until there are `rank`.
  void pad_to(int rank);

  void move_axis(int from, int to);

  void drop_innermost(int count);

  // Where each operand is at step `index` of the whole nest.
  Offsets offsets(int64_t index) const;

 private:
  Dims shape_;
  std::array<Dims, kMaxOperands> strides_;
  int operand_count_ = 0;
};

}  // namespace tops
