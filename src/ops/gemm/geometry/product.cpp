#include "ops/gemm/geometry/product.h"

#include <utility>

#include "layout/broadcast.h"

namespace tops {

ProductLayout::ProductLayout(const tops_operand& a, const tops_operand& b)
    : batch_(a.shape, a.rank - 2), has_rows_(a.rank > 1), has_columns_(b.rank > 1) {
  if (a.rank == 0 || b.rank == 0) fail(TOPS_ERROR_SHAPE, a.rank == 0 ? "a" : "b", " must have an axis");
  const int64_t columns = a.shape[a.rank - 1];
  const int64_t rows = b.shape[has_columns_ ? b.rank - 2 : 0];
  if (columns != rows) {
    fail(TOPS_ERROR_SHAPE, "a has ", columns, " columns (shape ", shape_of(a), ") but b has ", rows,
         " rows (shape ", shape_of(b), ")");
  }
  if (!broadcast_with(batch_, {b.shape, b.rank - 2})) {
    fail(TOPS_ERROR_SHAPE, "a has shape ", shape_of(a), " and b has shape ", shape_of(b),
         ", whose axes before the last two do not broadcast");
  }
  result_ = batch_;
  if (has_rows_) result_.push_back(a.shape[a.rank - 2]);
  if (has_columns_) result_.push_back(b.shape[b.rank - 1]);
}

View ProductLayout::stacked(View x) const {
  const int rank = batch_.rank() + 2;
  while (x.shape.rank() < rank) x.insert(0);
  for (int axis = batch_.rank() - 1; axis >= 0; --axis) {
    if (batch_[axis] == 1) x.erase(axis);
  }
  return x;
}

View ProductLayout::a(const tops_operand& x) const { return stacked(View(x)); }

View ProductLayout::b(const tops_operand& x) const {
  return stacked(has_columns_ ? View(x) : View(x).insert(1));
}

View ProductLayout::result(const tops_operand& x) const {
  View view = broadcast_view(x, result_);
  if (!has_rows_) view.insert(batch_.rank());
  if (!has_columns_) view.insert(batch_.rank() + 1);
  return stacked(view);
}

RowProduct::RowProduct(Call call, const ProductLayout& layout)
    : x(layout.a(*call.input(ProductLayout::kA))),
      y(transposed_matrices(layout.b(*call.input(ProductLayout::kB)))),
      out(layout.result(*call.output())) {
  if (const tops_operand* added = call.input(ProductLayout::kBias)) bias = layout.result(*added);
}

RowProduct::RowProduct(Call call, int64_t few_rows)
    : RowProduct(call, ProductLayout(*call.input(ProductLayout::kA), *call.input(ProductLayout::kB))) {
  const int64_t rows = out.shape[batch_rank()];
  const bool has_few_columns = out.shape.back() <= few_rows && rows > out.shape.back();
  const bool is_column_major = rows > few_rows && out.strides[batch_rank()] == 1 && out.strides.back() > 1;
  if (!has_few_columns && !(is_column_major && (batch_rank() == 0 || !shares_y()))) return;
  is_swapped = true;
  std::swap(x, y);
  out = transposed_matrices(out);
  if (bias) bias = transposed_matrices(*bias);
}

bool RowProduct::shares_y() const {
  for (int axis = 0; axis < batch_rank(); ++axis) {
    if (y.shape[axis] != 1 && y.strides[axis] != 0) return false;
  }
  return true;
}

View RowProduct::broadcast(View factor) const {
  Dims shape = factor.shape;
  for (int axis = 0; axis < batch_rank(); ++axis) shape[axis] = out.shape[axis];
  return broadcast_view(*factor.operand(), shape);
}

}  // namespace tops
