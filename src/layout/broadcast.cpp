#include "layout/broadcast.h"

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

}  // namespace tops
