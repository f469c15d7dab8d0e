#include "core/views.h"

#include "base/checked.h"
#include "layout/axes.h"
#include "layout/broadcast.h"

namespace tops {
namespace {

// `first` is the offset of the view's first element, in elements.
TensorRef view_of(const tops_tensor& x, const Dims& shape, const Dims& strides, int64_t first = 0) {
  if (is_scalar(x)) fail(TOPS_ERROR_ARGUMENT, "a scalar has no views");
  if (!is_dense(x)) return shape_only_tensor(x.dtype, shape);
  tops_operand layout = static_cast<const tops_operand&>(x);
  layout.rank = shape.rank();
  layout.shape = shape.data();
  layout.strides = strides.data();
  if (element_count(shape) > 0) layout.byte_offset += first * dtype_size(x.dtype);
  TensorRef view(new tops_tensor(layout, *x.device, x.storage));
  view->read_only = x.read_only;
  return view;
}

void fill_in_extent(const tops_tensor& x, Dims& shape) {
  const Dims asked = shape;
  const auto unknowns = std::ranges::count(asked, -1);
  if (unknowns > 1) fail(TOPS_ERROR_SHAPE, "shape ", asked, " has more than one extent of -1");
  if (unknowns == 1) {
    int64_t& unknown = shape[static_cast<int>(std::ranges::find(asked, -1) - asked.begin())];
    unknown = 1;
    const int64_t known = element_count(shape);
    if (known == 0) fail(TOPS_ERROR_SHAPE, "the -1 in shape ", asked, " could be any extent");
    unknown = x.count / known;
  }
  if (element_count(shape) != x.count) {
    fail(TOPS_ERROR_SHAPE, "cannot reshape ", x.own_shape, ", which has ", x.count, " elements, to ", asked);
  }
}

}  // namespace

// Walks both shapes from the last axis, cutting the new axes out of evenly spaced runs of the old ones.
std::optional<Dims> reshaped_strides(const tops_tensor& x, const Dims& shape) {
  if (x.contiguous) return row_major_strides(shape);
  Dims strides = shape;
  int old_axis = x.rank;
  int64_t run = 1;  // what is left of the current run: its extent and stride
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    while (run % shape[axis] != 0) {
      --old_axis;
      if (x.shape[old_axis] == 1) continue;
      if (run == 1) stride = x.strides[old_axis];
      if (x.strides[old_axis] != stride * run) return std::nullopt;
      run *= x.shape[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

TensorRef reshape(const tops_tensor& x, Dims shape) {
  fill_in_extent(x, shape);
  const std::optional<Dims> strides = reshaped_strides(x, shape);
  if (!strides) {
    fail(TOPS_ERROR_SHAPE, "reshaping ", x.own_shape, " with strides ", x.own_strides, " to ", shape,
         " would need a copy");
  }
  return view_of(x, shape, *strides);
}

TensorRef permute(const tops_tensor& x, const Dims& axes) {
  Dims shape;
  Dims strides;
  AxisSet seen = 0;
  for (const int64_t given : axes) {
    const int axis = resolve_axis(given, x.own_shape);
    seen |= AxisSet{1} << axis;
    shape.push_back(x.shape[axis]);
    strides.push_back(x.strides[axis]);
  }
  if (axes.rank() != x.rank || seen != all_axes(x.rank)) {
    fail(TOPS_ERROR_SHAPE, "axes ", axes, " must name each axis of shape ", x.own_shape, " once");
  }
  return view_of(x, shape, strides);
}

TensorRef slice(const tops_tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  const int along = resolve_axis(axis, x.own_shape);
  if (step < 1) fail(TOPS_ERROR_ARGUMENT, "a slice's step must be at least 1, not ", step);
  if (start < 0 || start > stop || stop > x.shape[along]) {
    fail(TOPS_ERROR_SHAPE, "the slice from ", start, " to ", stop, " does not fit axis ", along, " of shape ",
         x.own_shape);
  }
  Dims shape = x.own_shape;
  Dims strides = x.own_strides;
  shape[along] = ceil_div(stop - start, step);
  if (shape[along] > 1) strides[along] *= step;
  return view_of(x, shape, strides, start * x.strides[along]);
}

TensorRef broadcast(const tops_tensor& x, const Dims& shape) {
  if (!broadcasts_to(x.own_shape, shape)) {
    fail(TOPS_ERROR_SHAPE, "shape ", x.own_shape, " does not broadcast to ", shape);
  }
  return view_of(x, shape, broadcast_strides(x, shape.rank()));
}

TensorRef flip(const tops_tensor& x, int64_t axis) {
  const int along = resolve_axis(axis, x.own_shape);
  Dims strides = x.own_strides;
  strides[along] = -strides[along];
  return view_of(x, x.own_shape, strides, (x.shape[along] - 1) * x.strides[along]);
}

TensorRef ViewStep::of(const tops_tensor& x) const {
  switch (kind) {
    case Kind::Reshape:
      return reshape(x, arguments);
    case Kind::Permute:
      return permute(x, arguments);
    case Kind::Slice:
      return slice(x, arguments[0], arguments[1], arguments[2], arguments[3]);
    case Kind::Broadcast:
      return broadcast(x, arguments);
    case Kind::Flip:
      return flip(x, arguments[0]);
    default:
      return view_of(x, x.own_shape, x.own_strides);
  }
}

}  // namespace tops
