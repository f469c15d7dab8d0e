#include "base/dims.h"

#include "base/checked.h"

namespace tops {

void append_to(std::string& text, const Dims& dims) {
  text += '[';
  for (int axis = 0; axis < dims.rank(); ++axis) text += concat(axis == 0 ? "" : ", ", dims[axis]);
  text += ']';
}

int64_t element_count(const Dims& shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail(TOPS_ERROR_SHAPE, "shape ", shape, " has a negative extent");
    empty = empty || extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count)) {
      fail(TOPS_ERROR_SHAPE, "the element count of shape ", shape, " overflows 64 bits");
    }
  }
  return empty ? 0 : count;
}

Dims row_major_strides(const Dims& shape) {
  Dims strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[axis], 1), "a stride");
  }
  return strides;
}

}  // namespace tops
