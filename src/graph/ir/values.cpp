#include "graph/ir/values.h"

#include "layout/axes.h"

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

Dims strides_like(const tops_tensor& x, const Dims& shape) {
  dense_bytes(x.dtype, shape);
  Dims order = list_of(all_axes(x.rank));
  const auto repeats = [&](int64_t axis) { return x.strides[axis] == 0 && x.shape[axis] > 1; };
  if (x.contiguous || std::ranges::any_of(order, repeats)) return row_major_strides(shape);
  std::sort(&order[0], &order[0] + x.rank, [&](int64_t a, int64_t b) {
    return std::pair(std::abs(x.strides[a]), b) < std::pair(std::abs(x.strides[b]), a);
  });
  Dims strides = order;
  int64_t stride = 1;
  for (const int64_t axis : order) {
    const auto along = static_cast<int>(axis);
    strides[along] = std::exchange(stride, stride * std::max<int64_t>(shape[along], 1));
  }
  return strides;
}

}  // namespace tops::graph
