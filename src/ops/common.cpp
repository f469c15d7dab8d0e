#include "ops/common.h"

#include <cmath>
#include <limits>

#include "layout/axes.h"
#include "layout/broadcast.h"
#include "ops/complex/parts.h"
#include "ops/steps.h"

namespace tops::ops {

void check_non_negative(const tops_attr& attr) {
  if (!(attr.real >= 0)) fail(TOPS_ERROR_ARGUMENT, attr.name, " must be 0 or more, but is ", attr.real);
}

void check_finite_non_negative(const tops_attr& attr) {
  check_non_negative(attr);
  if (attr.real > std::numeric_limits<float>::max())
    fail(TOPS_ERROR_ARGUMENT, attr.name, " must be finite in float32, but is ", attr.real);
}

void check_power(const tops_attr& attr) {
  const double size = std::abs(attr.real);
  if (size == 0 || std::isinf(size) || (size >= 0x1p-10 && size <= 0x1p16)) return;
  fail(TOPS_ERROR_ARGUMENT, attr.name, " is ", attr.real,
       ", but a finite power must be from 1/1024 to 65536 in size");
}

void require_float(const tops_operand& x, const char* name) {
  if (!is_float(x.dtype)) fail(TOPS_ERROR_TYPE, name, " must be a float, but is ", dtype_name(x.dtype));
}

void require_broadcast(const tops_operand& x, const char* name, const Dims& shape, const char* whose) {
  if (broadcasts_to(shape_of(x), shape)) return;
  fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(x), ", which does not broadcast to ", shape,
       ", the shape of ", whose);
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

tops_dtype accumulated_type(Call call) {
  const tops_dtype x = call.input(0)->dtype;
  const tops_dtype dtype = dtype_attr_or(call, is_inexact(x) ? x : is_unsigned(x) ? TOPS_UINT64 : TOPS_INT64);
  if (dtype == TOPS_BOOL) fail(TOPS_ERROR_TYPE, "dtype is bool, but the result is a number");
  require_both_parts(*call.input(0), "x", dtype);
  return dtype;
}

tops_dtype float_type(Call call) {
  const tops_dtype x = call.input(0)->dtype;
  const tops_dtype dtype = dtype_attr_or(call, is_inexact(x) ? part_type(x) : TOPS_FLOAT32);
  if (!is_float(dtype)) fail(TOPS_ERROR_TYPE, "dtype must be a float type, but is ", dtype_name(dtype));
  return dtype;
}

tops_dtype asked_type(Call call, tops_dtype otherwise) {
  return dtype_attr_or(call, call.output() != nullptr ? call.output()->dtype : otherwise);
}

Dims asked_shape(Call call) {
  const tops_attr* list = call.find_attr("shape");
  if (list == nullptr && call.output() == nullptr)
    fail(TOPS_ERROR_ARGUMENT, "it needs a shape, or an output to fill");
  const Dims shape = list != nullptr ? Dims(list->list, list->count) : shape_of(*call.output());
  element_count(shape);
  return shape;
}

void set_reduced_output(Call call, tops_dtype dtype) {
  call.set_output(0, dtype,
                  reduced_shape(shape_of(*call.input(0)), reduced_axes(call), call.flag("keepdims")));
}

void infer_like(Call call) { call.set_output(0, call.input(0)->dtype, shape_of(*call.input(0))); }

void cast_first(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_operand* out = call.output();
  if (!is_float(x.dtype) || is_float(out->dtype)) fail(TOPS_ERROR_UNSUPPORTED, "it needs a kernel");
  const tops_operand* cast = call.temporary(out->dtype, shape_of(x));
  call.run("cast", {&x}, cast);
  run_again_on(call, *cast);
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

}  // namespace tops::ops
