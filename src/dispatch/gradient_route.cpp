#include "dispatch/gradient_route.h"

#include "layout/broadcast.h"

namespace tops {

const tops_operand* GradientRoute::prepare(Frame& frame, const Request& request) {
  const tops_operand& target = request.target;
  const Dims shape = shape_of(target);
  const Dims& written_shape = request.input.is_broadcast ? request.input.broadcast_shape : shape;
  if (!broadcasts_to(shape, written_shape)) {
    fail(TOPS_ERROR_INTERNAL, "inference broadcast an input of shape ", shape, " to ", written_shape);
  }
  const bool sums = element_count(written_shape) != as_operand(target).count;
  const tops_dtype part = request.wide ? TOPS_FLOAT64 : compute_float(target.dtype);
  const tops_dtype wide = is_complex(target.dtype) ? complex_type(part) : part;

  target_ = result_ = &target;
  accumulates_ = request.accumulates;
  if (accumulates_) {
    result_ = frame.temporary(wide, shape);
  } else if (request.deferred && !sums) {
    result_ = frame.temporary(target.dtype, shape);
  }
  if (sums) return unsummed_ = frame.temporary(wide, written_shape);
  return has_shape(target, written_shape) ? result_ : view_as(*result_, written_shape);
}

// For a shape with the same elements, and more axes of one element.
const tops_operand* GradientRoute::view_as(const tops_operand& x, const Dims& shape) {
  view_strides_ = broadcast_strides(x, shape.rank());
  view_ = as_operand(x);
  view_.rank = shape.rank();
  view_.shape = shape.data();
  view_.strides = view_strides_.data();
  return &view_;
}

void GradientRoute::finish(Frame& frame) {
  if (target_ == nullptr) return;
  const Call call(&frame);
  if (unsummed_ != nullptr) sum_to(call, *unsummed_, *result_);
  if (accumulates_) {
    accumulate(call);
  } else if (result_ != target_) {
    call.run("copy", {result_}, target_);
  }
}

// A narrower target is added in the temporary's type, and rounded only at the end.
void GradientRoute::accumulate(Call call) {
  if (result_->dtype == target_->dtype) return call.run("add", {target_, result_}, target_);
  call.run("add", {result_, target_}, result_);
  call.run("copy", {result_}, target_);
}

}  // namespace tops
