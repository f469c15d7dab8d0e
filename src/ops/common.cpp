#include "ops/common.h"

#include "layout/broadcast.h"
#include "ops/ops.h"

namespace tops::ops {

void check_non_negative(const tops_attr& attr) {
  if (!(attr.real >= 0)) fail(TOPS_ERROR_ARGUMENT, attr.name, " must be 0 or more, but is ", attr.real);
}

void broadcast_or_fail(Dims& shape, const char* before, const tops_operand& x, const char* name) {
  if (broadcast_with(shape, shape_of(x))) return;
  fail(TOPS_ERROR_SHAPE, before, " has shape ", shape, " but ", name, " has shape ", shape_of(x),
       ", and they do not broadcast");
}

tops_dtype dtype_attr_or(Call call, tops_dtype otherwise) {
  const tops_attr* dtype = call.find_attr("dtype");
  return dtype != nullptr ? static_cast<tops_dtype>(dtype->integer) : otherwise;
}

void fill(Call call, const tops_operand& to, double value) {
  const tops_operand scalar = scalar_operand(value);
  call.run("cast", {&scalar}, &to);
}

void zero_gradients(Call call) {
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (const tops_operand* gradient = call.input_grad(slot)) fill(call, *gradient, 0);
  }
}

void sum_to(Call call, const tops_operand& from, const tops_operand& to) {
  View target(to);
  target.strides = broadcast_strides(to, from.rank);
  target.shape = Dims::filled(from.rank - to.rank, 1);
  for (int axis = 0; axis < to.rank; ++axis) target.shape.push_back(to.shape[axis]);
  Dims axes;
  for (int axis = 0; axis < from.rank; ++axis) {
    if (target.shape[axis] != from.shape[axis]) axes.push_back(axis);
  }
  if (axes.rank() == 0) return call.run("cast", {&from}, target.operand());
  call.run("sum", {&from}, target.operand(),
           {list_attr("axes", axes), integer_attr("keepdims", TOPS_ATTR_BOOL, 1),
            integer_attr("dtype", TOPS_ATTR_DTYPE, to.dtype)});
}

}  // namespace tops::ops
