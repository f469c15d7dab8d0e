// Operands seen as matrices: a row for each slice along some axes.
#pragma once

#include <optional>

#include "backends/gpu/variants.h"
#include "layout/axes.h"

namespace tops::gpu {

inline AxisSet last_axis(const tops_operand& x) { return AxisSet{1} << (x.rank - 1); }

// The axes of the rows, then those of the columns.
View permuted(const tops_operand& x, AxisSet columns);

// A view of rank 2: of `x` itself if two strides can walk it, else of a copy.
View as_matrix(Call call, const tops_operand& x, AxisSet columns);

// The same for an output, which holds what was written only after `finish`.
class MatrixOutput {
 public:
  MatrixOutput(Call call, const tops_operand& out, AxisSet columns);
  void finish();

  View view;

 private:
  Call call_;
  View permuted_;
  const tops_operand* dense_ = nullptr;
};

View transposed(View matrix);

inline View rows_of(View matrix, int64_t first, int64_t most) {
  return matrix.slice(0, first, std::min(most, matrix.shape[0] - first));
}

MatrixFormat matrix_format(View matrix);
inline Buffer buffer_of(View view) { return buffer_of(*view.operand()); }

// The port for a kernel that takes the elements of a row so many at a time.
inline constexpr int64_t kMatrixPack = 4;
std::string matrix_port(View matrix, bool may_pack = true);

}  // namespace tops::gpu
