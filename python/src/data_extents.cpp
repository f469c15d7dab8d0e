#include "data_extents.h"

namespace tops::python {

AxisSet axes_of_extent(const tops_tensor* x, int64_t extent) {
  AxisSet axes = 0;
  for (int axis = 0; axis < tops_tensor_rank(x); ++axis) {
    if (tops_tensor_shape(x)[axis] == extent) axes |= axis_bit(axis);
  }
  return axes;
}

AxisSet data_axes_after(const ViewStep& step, AxisSet axes) {
  using enum ViewStep::Kind;
  if (axes == 0 || step.kind == Broadcast) return 0;
  const std::vector<int64_t>& given = step.arguments;
  if (step.kind == Squeeze || step.kind == Unsqueeze) {
    const AxisSet before = axes & (axis_bit(given[0]) - 1);
    const AxisSet rest = axes & ~before;
    return before | (step.kind == Squeeze ? (rest & ~axis_bit(given[0])) >> 1 : rest << 1);
  }
  if (step.kind != Reshape && step.kind != Permute) return axes;
  AxisSet after = 0;
  const int64_t rank = std::ssize(given);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (step.kind == Reshape ? given[axis] == -1 : (axes & axis_bit((given[axis] + rank) % rank)) != 0)
      after |= axis_bit(axis);
  }
  return after;
}

// Recording the call shows which axes depend on the data.
int64_t data_extent_of(const Call& call, std::span<const tops_tensor* const> operands,
                       const tops_device* device) {
  const std::shared_ptr<tops_graph> graph = create_graph(device);
  check(tops_graph_set_example_extent(graph.get(), kExampleExtent));
  std::vector<tops_tensor*> handles(operands.size());
  for (int i = 0; i < call.first_output(); ++i) handles[i] = const_cast<tops_tensor*>(operands[i]);
  check(call.on(tops_graph_stream(graph.get()), handles.data()));
  const std::vector<TensorRef> examples(handles.begin() + call.first_output(), handles.end());
  std::optional<int64_t> extent;
  for (size_t i = 0; i < examples.size(); ++i) {
    for (int axis = 0; axis < tops_tensor_rank(examples[i].get()); ++axis) {
      if (tops_tensor_shape(examples[i].get())[axis] != kExampleExtent) continue;
      const int64_t found = tops_tensor_shape(operands[call.first_output() + i])[axis];
      if (extent.value_or(found) != found) {
        fail(TOPS_ERROR_UNSUPPORTED,
             std::string(call.op().name) + ": under grad, only one extent of an op may depend on the data");
      }
      extent = found;
    }
  }
  return extent.value_or(0);
}

}  // namespace tops::python
