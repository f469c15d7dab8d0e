// A few small real matrices of a batch, laid out for the tier's kernels that have one in each lane.
#pragma once

#include "backends/linalg/batch.h"

namespace tops::blas {

// The most rows or columns that a matrix of a group has.
inline constexpr int64_t kMaxGrouped = 16;

// Has a job take its matrices in groups if they allow it, whatever their number, so that their bits do not
// depend on that. `columns` are those of a right-hand side.
template <class T> void prefer_groups(Job& job, int64_t order, int64_t columns) {
  if (kIsComplex<T> || order > kMaxGrouped || columns > kMaxGrouped) return;
  job.group_size = kGroup<T>;
  job.terms = static_cast<double>(3 * (order + 2) * (order + 2) * (order + columns + 2));
}

template <class T> class Group {
 public:
  // Two groups can be in use at once, in different slots.
  Group(const Context& context, int slot, const Batch::Run& run, int64_t rows, int64_t columns)
      : kernels_(context.kernels<T>()),
        run_(run),
        lanes_{context.spare<T>() + slot * kMaxGrouped * kMaxGrouped * kGroup<T>, rows, columns,
               columns * kGroup<T>, kGroup<T>} {
    // Whatever was left in the idle lanes might be slow to compute with.
    if (run.count < kGroup<T>) clear();
  }

  T* data() const { return lanes_.data; }
  // An element of every matrix.
  T* at(int64_t i, int64_t j) const { return &lanes_(i, j); }

  void clear() const { std::fill_n(lanes_.data, lanes_.rows * lanes_.row_stride, T{}); }

  // `first` is the run's first matrix of that operand.
  void load(const Matrix<T>& first, int operand) const { copy(first, operand, false); }
  void store(const Matrix<T>& first, int operand) const { copy(first, operand, true); }

 private:
  void copy(const Matrix<T>& first, int operand, bool stores) const {
    const bool is_flat = first.columns == 1 || first.row_stride == first.columns * first.column_stride;
    const int64_t length = is_flat ? first.rows * first.columns : first.columns;
    const int64_t stride = first.columns == 1 ? first.row_stride : first.column_stride;
    for (int64_t i = 0; i < (is_flat ? 1 : first.rows); ++i) {
      const Matrix<T> inside = {at(i, 0), run_.count, length, 1, kGroup<T>};
      const Matrix<T> outside = {&first(i, 0), run_.count, length, run_.step[operand], stride};
      stores ? kernels_.copy(outside, inside) : kernels_.copy(inside, outside);
    }
  }

  const Kernels<T>& kernels_;
  const Batch::Run& run_;
  Matrix<T> lanes_;
};

}  // namespace tops::blas
