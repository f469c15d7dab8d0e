#include "graph/ir/recording.h"

#include <numeric>
#include <tuple>

#include "graph/ir/fusion.h"

namespace tops::graph {
namespace {

// Its memory is handles, so the checks of overlap work on layouts as they do on real tensors.
constexpr tops_device kLayouts = {"no device", nullptr, 0, false};

template <class T> Id append(std::vector<T>& list, T item) {
  if (list.size() >= INT32_MAX) fail(TOPS_ERROR_MEMORY, "the graph has too many values");
  list.push_back(std::move(item));
  return static_cast<Id>(list.size() - 1);
}

Id add_whole(Recording& recording, Buffer::Kind kind, TensorRef tensor) {
  const Id value = append(recording.values, {std::move(tensor)});
  recording.values[value].buffer = append(recording.buffers, {kind, value});
  return value;
}

}  // namespace

int integer_attribute(const tops_op& op, std::string_view name) {
  const auto found = std::ranges::find_if(
      op.attrs, [&](const tops_attr_info& info) { return info.type == TOPS_ATTR_INT && info.name == name; });
  return found != op.attrs.end() ? static_cast<int>(found - op.attrs.begin()) : -1;
}

void append_to(std::string& text, const Node& node) {
  text += concat("command ", node.number, ", ", node.op().info.name, node.is_backward() ? " backward" : "");
}

void run_node(const Node& node, tops_stream& stream, tops_tensor** tensors, Workspace& workspace) try {
  const int inputs = node.input_count();
  const int outputs = node.output_count();
  if (!node.is_backward())
    return forward(node.command, stream, {tensors, inputs}, {tensors + inputs, outputs}, 0, &workspace);
  backward(node.command, stream,
           {.output_grads = {tensors + node.output_grad_entry(0), outputs},
            .inputs = {tensors, inputs},
            .outputs = {tensors + node.output_entry(0), outputs},
            .input_grads = {tensors + node.reads.size(), inputs},
            .wanted = 0,
            .accumulate = node.accumulate},
           &workspace);
} catch (...) {
  rethrow_with(node.fusion ? concat("the chain that ends in ", node.fusion->members.back(), ": ")
                           : concat("command ", node.number, ", "));
}

int64_t Recording::offset_of(Id value) const {
  const tops_tensor& part = tensor(value);
  const tops_tensor& whole = tensor(buffers[buffer_of(value)].whole);
  return static_cast<std::byte*>(part.data) - static_cast<std::byte*>(whole.data) + part.byte_offset -
         whole.byte_offset;
}

Id Recording::add_literal(TensorRef tensor) { return append(values, {std::move(tensor)}); }

Id Recording::add_bound(TensorRef tensor) { return add_whole(*this, Buffer::Kind::Bound, std::move(tensor)); }

Id Recording::add_layout(Buffer::Kind kind, tops_dtype dtype, const Dims& shape, const Dims& strides) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* handle = reinterpret_cast<void*>(buffers.size() + 1);
  tops_operand layout = {sizeof(layout), TOPS_KIND_DENSE, dtype,  shape.rank(),
                         shape.data(),   strides.data(),  handle, 0};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (strides[axis] < 0 && shape[axis] > 1)
      layout.byte_offset -= strides[axis] * (shape[axis] - 1) * dtype_size(dtype);
  }
  return add_whole(*this, kind, TensorRef(new tops_tensor(layout, kLayouts, {})));
}

Id Recording::add_view(Id value, const ViewStep& step) {
  const bool is_detached = values[value].is_detached || step.kind == ViewStep::Kind::Same;
  const Id view = append(values, {step.of(tensor(value)), values[value].buffer, is_detached});
  nodes.push_back({.kind = Node::Kind::View, .number = 0, .reads = {value}, .writes = {view}, .view = step});
  return view;
}

void Recording::add_command(const char* op, std::vector<Id> operands, Id output, int64_t number) {
  nodes.push_back({Node::Kind::Forward, number, make_command(op), std::move(operands), {output}});
}

void Recording::drop_unneeded(Node& node) {
  const tops_op& op = node.op();
  uint64_t wanted = 0;
  for (int i = 0; i < node.input_count(); ++i)
    wanted |= node.writes[i] != kNoId ? bit(op.inputs.slot_of(i)) : 0;
  const tops_needs needs = backward_needs(op, wanted);
  const auto keep_if = [&](bool is_needed, Id& value) {
    if (is_needed || buffer_of(value) == kNoId) return;
    value = add_literal(shape_only_tensor(tensor(value).dtype, tensor(value).own_shape));
  };
  for (int i = 0; i < node.input_count(); ++i) keep_if(op.inputs.selects(needs.inputs, i), node.reads[i]);
  for (int i = 0; i < node.output_count(); ++i) {
    keep_if(op.outputs.selects(needs.outputs, i), node.reads[node.output_entry(i)]);
    keep_if(op.outputs.selects(needs.output_grads, i), node.reads[node.output_grad_entry(i)]);
  }
}

// By ranges of bytes, so interleaved tensors count as one.
Aliases Recording::aliases() const {
  Aliases numbers(buffers.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<std::tuple<uintptr_t, int64_t, int64_t, Id>> ranges;
  for (const Id buffer : numbers) {
    if (buffers[buffer].kind != Buffer::Kind::Bound) continue;
    const tops_tensor& x = tensor(buffers[buffer].whole);
    if (x.count > 0) ranges.emplace_back(space_of(x), x.begin, x.end, buffer);
  }
  std::ranges::sort(ranges);
  for (size_t i = 1; i < ranges.size(); ++i) {
    const auto& [last_space, last_begin, last_end, last] = ranges[i - 1];
    auto& [space, begin, end, buffer] = ranges[i];
    if (space != last_space || begin >= last_end) continue;
    numbers[buffer] = numbers[last];
    end = std::max(end, last_end);
  }
  return numbers;
}

}  // namespace tops::graph
