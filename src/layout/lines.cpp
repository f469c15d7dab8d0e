#include "layout/lines.h"

#include "layout/axes.h"
#include "layout/broadcast.h"

namespace tops {

Lines::Lines(const Dims& shape, int axis, std::initializer_list<const tops_operand*> operands)
    : nest(pick(shape, ~(AxisSet{1} << axis))), steps{} {
  for (const tops_operand* x : operands) {
    const Dims strides = broadcast_strides(*x, shape.rank());
    steps[nest.add_operand(pick(strides, ~(AxisSet{1} << axis)))] = strides[axis];
  }
  nest.sort_by(0);
  nest.merge();
  nest.pad_to(1);
}

}  // namespace tops
