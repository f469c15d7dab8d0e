#include "layout/broadcast.h"

#include <cstdlib>
#include <utility>

#include "layout/axis_order.h"

namespace tops {

bool broadcast_with(Dims& shape, const Dims& other) {
  if (shape == other) return true;
  const bool grows = other.rank() > shape.rank();
  Dims joint = grows ? other : shape;
  const Dims& shorter = grows ? shape : other;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& extent = joint[joint.rank() - shorter.rank() + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      return false;
    }
  }
  shape = joint;
  return true;
}

bool broadcasts_to(const Dims& shape, const Dims& target) {
  Dims joint = target;
  return broadcast_with(joint, shape) && joint == target;
}

Dims broadcast_strides(const tops_operand& x, int rank) {
  Dims strides = Dims::filled(rank - x.rank, 0);
  for (int axis = 0; axis < x.rank; ++axis) strides.push_back(x.shape[axis] == 1 ? 0 : x.strides[axis]);
  return strides;
}

Dims dense_strides_like(const Dims& shape, const tops_operand& model) {
  const Dims own = broadcast_strides(model, shape.rank());
  Dims order;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    order.push_back(axis);
    // An insertion sort that passes over those axes.
    for (int at = axis, before = axis - 1; before >= 0 && own[axis] != 0; --before) {
      const int64_t stride = own[static_cast<int>(order[before])];
      if (stride == 0) continue;
      if (std::abs(stride) >= std::abs(own[axis])) break;
      std::swap(order[before], order[std::exchange(at, before)]);
    }
  }
  return strides_in_order(order, shape);
}

View broadcast_view(const tops_operand& x, const Dims& shape) {
  View view(x);
  view.shape = shape;
  view.strides = broadcast_strides(x, shape.rank());
  return view;
}

void sum_to(Call call, const tops_operand& from, const tops_operand& to) {
  // A real number that was made complex has the real part of that one's gradient.
  if (is_complex(from.dtype) && !is_complex(to.dtype)) return sum_to(call, *View(from).part(0).operand(), to);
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
           {list_attr("axes", axes), flag_attr("keepdims"), dtype_attr(to.dtype)});
}

}  // namespace tops
