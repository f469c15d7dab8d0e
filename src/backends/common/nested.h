// For kernels that do some of their work by running other ops. These are called often and cost little beside
// those ops, so they are not inlined.
#pragma once

#include "base/call.h"
#include "layout/axes.h"

namespace tops {

// Runs an op into a new temporary.
[[gnu::noinline]] inline const tops_operand* nested_result(Call call, const char* op,
                                                           std::initializer_list<const tops_operand*> inputs,
                                                           tops_dtype dtype, const Dims& shape,
                                                           std::initializer_list<tops_attr> attrs = {}) {
  const tops_operand* result = call.temporary(dtype, shape);
  call.run(op, inputs, result, attrs);
  return result;
}

// `x` in another shape with as many elements. It is a copy unless x is row-major.
[[gnu::noinline]] inline View in_shape(Call call, const tops_operand& x, const Dims& shape) {
  View view(row_major_as(call, x, x.dtype));
  view.shape = shape;
  view.strides = row_major_strides(shape);
  return view;
}

[[gnu::noinline]] inline View flattened(Call call, const tops_operand& x) {
  return in_shape(call, x, {element_count(shape_of(x))});
}

// The elements of `x` from `start` on along an axis.
[[gnu::noinline]] inline View slice_of(const tops_operand& x, int axis, int64_t start, int64_t extent) {
  return View(x).slice(axis, start, extent);
}

// `x` with some of its axes moved after the others.
[[gnu::noinline]] inline View with_axes_last(const tops_operand& x, AxisSet axes) {
  View view(x);
  for (Dims* dims : {&view.shape, &view.strides}) {
    const Dims last = pick(*dims, axes);
    *dims = pick(*dims, ~axes);
    for (const int64_t entry : last) dims->push_back(entry);
  }
  return view;
}

}  // namespace tops
