#include "graph/ir/values.h"

#include "layout/axes.h"
#include "layout/axis_order.h"

namespace tops::graph {
namespace {

// Its memory is handles, so the checks of overlap work on layouts as they do on real tensors.
constexpr tops_device kLayouts = {"no device", nullptr, 0, false};

}  // namespace

int64_t Values::offset_of(Id value) const {
  const tops_tensor& part = tensor(value);
  const tops_tensor& all = whole(buffer_of(value));
  return static_cast<std::byte*>(part.data) - static_cast<std::byte*>(all.data) + part.byte_offset -
         all.byte_offset;
}

TensorRef layout_tensor(Id buffer, tops_dtype dtype, const Dims& shape, const Dims& strides) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* handle = reinterpret_cast<void*>(intptr_t{buffer} + 1);
  tops_operand layout = {sizeof(layout), TOPS_KIND_DENSE, dtype,  shape.rank(),
                         shape.data(),   strides.data(),  handle, 0};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (strides[axis] < 0 && shape[axis] > 1)
      layout.byte_offset -= strides[axis] * (shape[axis] - 1) * dtype_size(dtype);
  }
  return TensorRef(new tops_tensor(layout, kLayouts, {}));
}

Dims memory_order(const tops_tensor& x) {
  Dims order = list_of(all_axes(x.rank));
  std::sort(&order[0], &order[0] + x.rank, [&](int64_t a, int64_t b) {
    return std::pair(std::abs(x.strides[b]), a) < std::pair(std::abs(x.strides[a]), b);
  });
  return order;
}

Dims strides_like(const tops_tensor& x, const Dims& shape) {
  dense_bytes(x.dtype, shape);
  const auto repeats = [&](int64_t axis) { return x.strides[axis] == 0 && x.shape[axis] > 1; };
  if (x.contiguous || std::ranges::any_of(list_of(all_axes(x.rank)), repeats))
    return row_major_strides(shape);
  return strides_in_order(memory_order(x), shape);
}

}  // namespace tops::graph
