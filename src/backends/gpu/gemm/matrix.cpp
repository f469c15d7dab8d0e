#include "backends/gpu/gemm/matrix.h"

#include "backends/gpu/elementwise/driver.h"

namespace tops::gpu {
namespace {

std::optional<View> merged(const tops_operand& x, AxisSet columns) {
  View matrix(x);
  matrix.shape = {};
  matrix.strides = {};
  for (const AxisSet axes : {~columns, columns}) {
    LoopNest nest(pick(shape_of(x), axes));
    nest.add_operand(pick(strides_of(x), axes));
    nest.merge();
    nest.pad_to(1);
    if (nest.rank() > 1 && element_count(shape_of(x)) != 0) return std::nullopt;
    matrix.shape.push_back(nest.count());
    matrix.strides.push_back(nest.stride(0, 0));
  }
  return matrix;
}

// `dense` is a row-major tensor with the shape of permuted(x, columns).
View matrix_in(const tops_operand& dense, const tops_operand& x, AxisSet columns) {
  View matrix(dense);
  matrix.shape = {element_count(pick(shape_of(x), ~columns)), element_count(pick(shape_of(x), columns))};
  matrix.strides = row_major_strides(matrix.shape);
  return matrix;
}

}  // namespace

View permuted(const tops_operand& x, AxisSet columns) {
  View view(x);
  view.shape = pick(shape_of(x), ~columns);
  view.strides = pick(strides_of(x), ~columns);
  for (const int64_t axis : list_of(columns)) {
    view.shape.push_back(x.shape[axis]);
    view.strides.push_back(x.strides[axis]);
  }
  return view;
}

View as_matrix(Call call, const tops_operand& x, AxisSet columns) {
  if (const std::optional<View> matrix = merged(x, columns)) return *matrix;
  View from = permuted(x, columns);
  const tops_operand* dense = call.temporary(x.dtype, from.shape);
  copy(call, *dense, *from.operand());
  return matrix_in(*dense, x, columns);
}

MatrixOutput::MatrixOutput(Call call, const tops_operand& out, AxisSet columns)
    : view(out), call_(call), permuted_(permuted(out, columns)) {
  if (const std::optional<View> matrix = merged(out, columns)) {
    view = *matrix;
  } else {
    dense_ = call.temporary(out.dtype, permuted_.shape);
    view = matrix_in(*dense_, out, columns);
  }
}

void MatrixOutput::finish() {
  if (dense_ != nullptr) copy(call_, *permuted_.operand(), *dense_);
}

View transposed(View matrix) { return matrix.transpose(0, 1); }

MatrixFormat matrix_format(View matrix) {
  return {format_of(*matrix.operand()), matrix.shape[0], matrix.strides[0], matrix.strides[1]};
}

std::string matrix_port(View matrix, bool may_pack) {
  const tops_operand& x = *matrix.operand();
  return port_name(x, 1,
                   may_pack && x.strides[1] == 1 && x.strides[0] % kMatrixPack == 0 &&
                       x.shape[1] % kMatrixPack == 0 && starts_pack(x, kMatrixPack));
}

}  // namespace tops::gpu
