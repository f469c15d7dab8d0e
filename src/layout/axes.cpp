#include "layout/axes.h"

namespace tops {

int resolve_axis(int64_t axis, const Dims& shape) {
  const int rank = shape.rank();
  if (axis < -rank || axis >= rank)
    fail(TOPS_ERROR_SHAPE, "axis ", axis, " is out of range for shape ", shape);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet resolve_axes(const tops_attr* list, const Dims& shape) {
  if (list == nullptr) return all_axes(shape.rank());
  AxisSet axes = 0;
  for (int64_t i = 0; i < list->count; ++i) {
    const int axis = resolve_axis(list->list[i], shape);
    if (contains(axes, axis)) fail(TOPS_ERROR_SHAPE, list->name, " names axis ", axis, " twice");
    axes |= AxisSet{1} << axis;
  }
  return axes;
}

int axis_of(Call call) {
  const Dims shape = shape_of(*call.input(0));
  if (const tops_attr* axis = call.find_attr("axis")) return resolve_axis(axis->integer, shape);
  if (shape.rank() != 1) fail(TOPS_ERROR_SHAPE, "axis must be given for shape ", shape);
  return 0;
}

AxisSet reduced_axes(Call call) {
  if (call.find_attr("axis") != nullptr) return AxisSet{1} << axis_of(call);
  return resolve_axes(call.find_attr("axes"), shape_of(*call.input(0)));
}

Dims list_of(AxisSet axes) {
  Dims list;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (contains(axes, axis)) list.push_back(axis);
  }
  return list;
}

Dims pick(const Dims& dims, AxisSet axes) {
  Dims picked;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if (contains(axes, axis)) picked.push_back(dims[axis]);
  }
  return picked;
}

Dims reduced_shape(const Dims& shape, AxisSet axes, bool keepdims) {
  if (!keepdims) return pick(shape, ~axes);
  Dims reduced = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (contains(axes, axis)) reduced[axis] = 1;
  }
  return reduced;
}

Dims unreduced_strides(const Dims& strides, AxisSet axes, int rank) {
  const bool keepdims = strides.rank() == rank;
  Dims broadcast;
  for (int axis = 0, kept = 0; axis < rank; ++axis) {
    broadcast.push_back(contains(axes, axis) ? 0 : strides[keepdims ? axis : kept++]);
  }
  return broadcast;
}

View broadcast_reduced(const tops_operand& reduced, AxisSet axes, const Dims& shape) {
  View broadcast(reduced);
  broadcast.strides = unreduced_strides(broadcast.strides, axes, shape.rank());
  broadcast.shape = shape;
  return broadcast;
}

}  // namespace tops
