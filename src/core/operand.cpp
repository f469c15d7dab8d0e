#include "core/operand.h"

#include <algorithm>

#include "core/device.h"

namespace tops {
namespace {

bool is_row_major(const tops_operand& x) {
  int64_t expected = 1;
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    if (x.shape[axis] != 1 && x.strides[axis] != expected) return false;
    expected *= x.shape[axis];
  }
  return true;
}

void find_byte_range(Operand& x) {
  const int64_t size = dtype_size(x.dtype);
  const int64_t base = x.device->has_addresses ? reinterpret_cast<intptr_t>(x.data) : 0;
  int64_t origin = 0;
  bool overflow = __builtin_add_overflow(base, x.byte_offset, &origin);
  int64_t below = 0;
  int64_t above = size;
  for (int axis = 0; axis < x.rank; ++axis) {
    // Kernels negate strides and step once past the end, so that must fit too, even on an axis of one
    // element.
    int64_t step = 0;
    int64_t whole = 0;
    overflow = overflow ||
               __builtin_mul_overflow(x.strides[axis], x.strides[axis] < 0 ? -size : size, &step) ||
               __builtin_mul_overflow(step, std::max<int64_t>(x.shape[axis], 1), &whole);
    int64_t& side = x.strides[axis] < 0 ? below : above;
    overflow = overflow || __builtin_add_overflow(side, whole - step, &side);
  }
  int64_t span = 0;
  overflow = overflow || __builtin_add_overflow(below, above, &span);
  if (x.count > 0) {
    overflow = overflow || __builtin_sub_overflow(origin, below, &x.begin) ||
               __builtin_add_overflow(origin, above, &x.end);
  }
  if (overflow) {
    fail(TOPS_ERROR_SHAPE, "the byte range of shape ", shape_of(x), " with strides ", strides_of(x),
         " overflows 64 bits");
  }
  if (base >= 0 && x.begin < 0) {
    fail(TOPS_ERROR_SHAPE, "shape ", shape_of(x), " with strides ", strides_of(x),
         " reaches below the start of memory");
  }
}

}  // namespace

int64_t dense_bytes(tops_dtype dtype, const Dims& shape) {
  check_dtype(dtype);
  int64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(shape), dtype_size(dtype), &bytes)) {
    fail(TOPS_ERROR_SHAPE, "the byte size of ", dtype_name(dtype), " ", shape, " overflows 64 bits");
  }
  return bytes;
}

Operand describe(const tops_operand& x, const tops_device& device) {
  const int64_t count = dense_bytes(x.dtype, read_dims(x.shape, x.rank, "shape")) / dtype_size(x.dtype);
  require_array(x.strides, x.rank, "strides");
  Operand described{x, &device, count, 0, 0, count == 0 || is_row_major(x), false, false};
  if (is_dense(x)) find_byte_range(described);
  return described;
}

Operand rebased(tops_operand layout, const Operand& memory, int64_t offset) {
  layout.data = memory.data;
  layout.byte_offset = memory.byte_offset + offset;
  if (memory.device->has_addresses) {
    if (layout.data != nullptr) layout.data = address_of(layout);
    layout.byte_offset = 0;
  }
  return describe(layout, *memory.device);
}

}  // namespace tops
