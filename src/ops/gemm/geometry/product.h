// This folder holds the shape arithmetic of matmul, which the op and the backends share. It presents the
// operands as stacks of matrices, so that a kernel need not treat vectors specially.
//
// A kernel starts from a RowProduct, whose views are x, y and out. The GPU's does so like this:
//
//   const RowProduct product(call, kFewRows);
//   if (product.bias) fail(TOPS_ERROR_UNSUPPORTED, "it takes no bias");
//   const BatchedMatrices matrices(product);
#pragma once

#include <optional>

#include "base/call.h"

namespace tops {

// Every view has the same rank, and ends in a matrix's two axes. A vector gains the axis that it lacks.
// Batch axes along which the result has one element are gone.
class ProductLayout {
 public:
  enum Slot { kA, kB, kBias };

  // Fails if the shapes do not fit.
  ProductLayout(const tops_operand& a, const tops_operand& b);

  // As the caller sees it.
  const Dims& result_shape() const { return result_; }

  // These two take the operand or its gradient, and leave it with an extent of 1 on the axes along which it
  // is broadcast.
  View a(const tops_operand& x) const;
  View b(const tops_operand& x) const;
  // For anything that broadcasts to the result.
  View result(const tops_operand& x) const;

 private:
  View stacked(View x) const;

  Dims batch_;
  Dims result_;
  bool has_rows_;
  bool has_columns_;
};

// out = x y^T + bias, matrix by matrix: both factors have the inner (K) dimension as their last axis.
struct RowProduct {
  // Of a forward call. A result of few columns is seen transposed, since kernels have a path for few rows.
  // So is a column-major one, such as the gradient of a transposed weight, since they write rows.
  RowProduct(Call call, int64_t few_rows);

  int batch_rank() const { return out.shape.rank() - 2; }
  int64_t batches() const { return element_count({out.shape.data(), batch_rank()}); }
  // Whether y is the same matrix throughout.
  bool shares_y() const;
  // A factor broadcast along the batch axes of the result.
  View broadcast(View factor) const;

  View x;
  View y;
  View out;
  std::optional<View> bias;
  bool is_swapped = false;  // whether x comes from b

 private:
  RowProduct(Call call, const ProductLayout& layout);
};

inline View transposed_matrices(View x) { return x.transpose(x.shape.rank() - 2, x.shape.rank() - 1); }

}  // namespace tops
