#include "graph/ir/recording.h"

#include <numeric>
#include <tuple>

#include "base/names.h"
#include "dispatch/extensions.h"
#include "layout/axes.h"

namespace tops::graph {
namespace {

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

Id Recording::add_literal(TensorRef tensor) {
  if (!is_size(*tensor)) return append(values, {std::move(tensor)});
  const auto token = static_cast<int64_t>(tensor->scalar_bits[0]);
  const int64_t number = sizes.resolve(*this, token);
  return append(values, {.tensor = scalar_tensor(TOPS_INT64, &number), .size = token, .varies = true});
}

Id Recording::add_bound(TensorRef tensor) { return add_whole(*this, Buffer::Kind::Bound, std::move(tensor)); }

Id Recording::add_layout(Buffer::Kind kind, tops_dtype dtype, const Dims& shape, const Dims& strides) {
  return add_whole(*this, kind, layout_tensor(static_cast<Id>(buffers.size()), dtype, shape, strides));
}

void Recording::set_like(Id value, Id like) {
  values[like].is_used = true;
  values[value].like = shaped_like(like);
  values[value].varies = varies(shaped_like(like));
}

Id Recording::add_like(Id value, tops_dtype dtype, Order order) {
  const tops_tensor& x = tensor(value);
  const Dims strides = order == Order::Same ? strides_like(x, x.own_shape) : row_major_strides(x.own_shape);
  const Id result = add_layout(Buffer::Kind::Intermediate, dtype, x.own_shape, strides);
  set_like(result, value);
  return result;
}

Id Recording::add_twin(Id whole) {
  const tops_tensor& x = tensor(whole);
  const Id twin = add_layout(Buffer::Kind::Intermediate, x.dtype, x.own_shape, x.own_strides);
  set_like(twin, whole);
  return twin;
}

Id Recording::add_element(tops_dtype dtype) {
  const Id element = add_intermediate(dtype, {});
  set_like(element, element);
  return element;
}

Dims Recording::extents(Id value) {
  values[value].is_used = true;
  Dims shape = tensor(value).own_shape;
  for (int axis = 0; axis < shape.rank() && varies(value); ++axis)
    shape[axis] = sizes.token_for(Extent{shaped_like(value), axis});
  return shape;
}

Node& Recording::add_node(Node node) {
  const auto is_varying = [this](Id value) { return varies(value); };
  node.varies = node.sized_attrs || node.is_dynamic() || sizes.has_tokens(node.view) ||
                std::ranges::any_of(node.reads, is_varying) || std::ranges::any_of(node.writes, is_varying);
  Node& added = nodes.emplace_back(std::move(node));
  for (const auto* entries : {&added.reads, &added.writes}) {
    for (const Id value : *entries) {
      if (value != kNoId) values[value].is_used = true;
      if (is_in(Buffer::Kind::Bound, value) && tensor(value).device != device) added.crosses_devices = true;
    }
  }
  for_each_buffer(added.writes, [&](Id value, Id) {
    if (added.is_view() || (is_defined_by_write(value) && values[value].like == kNoId))
      values[value].varies = added.varies;
  });
  return added;
}

Id Recording::add_view(Id value, const ViewStep& step) {
  const Id view =
      append(values, {.tensor = sizes.resolve(*this, step).of(tensor(value)),
                      .buffer = values[value].buffer,
                      .is_detached = values[value].is_detached || step.kind == ViewStep::Kind::Same,
                      .base = base_of(value),
                      .view_at = static_cast<int>(nodes.size())});
  add_node({.kind = Node::Kind::View, .number = 0, .reads = {value}, .writes = {view}, .view = step});
  return view;
}

Id Recording::add_same_view(Id view, Id twin) {
  std::vector<ViewStep> steps;
  for (; view != base_of(view); view = view_node(view).reads[0]) {
    if (view_node(view).view.kind != ViewStep::Kind::Same) steps.push_back(view_node(view).view);
  }
  if (steps.empty()) steps.push_back({ViewStep::Kind::Permute, list_of(all_axes(tensor(twin).rank))});
  for (; !steps.empty(); steps.pop_back()) twin = add_view(twin, steps.back());
  return twin;
}

Id Recording::add_patch(Id view, Id twin) {
  const Id patch = add_same_view(view, twin);
  values[patch].is_patch = true;
  return patch;
}

Id Recording::add_version(Id whole, int64_t number) {
  const Id version = add_twin(whole);
  add_command("copy", {whole}, version, number).copy = Node::Copy::Version;
  return version;
}

Node& Recording::add_command(const char* op, std::vector<Id> operands, Id output, int64_t number) {
  return add_node({Node::Kind::Forward, number, make_command(op), std::move(operands), {output}});
}

Id Recording::add_copy(Id value, Node::Copy copy, int64_t number) {
  const Id result = add_like(value, tensor(value).dtype);
  add_command("copy", {value}, result, number).copy = copy;
  return result;
}

Id Recording::add_shape_of(Id value) {
  const Id literal = add_literal(shape_only_tensor(tensor(value).dtype, tensor(value).own_shape));
  set_like(literal, value);
  return literal;
}

Id Recording::add_sum_to(Id gradient, Id value, int64_t number) {
  const Id shape = add_shape_of(value);
  const Id result = add_like(value, tensor(value).dtype, Order::Same);
  Node& copy = add_command("copy", {gradient}, result, number);
  copy.copy = Node::Copy::Summing;
  copy.summed_to = shape;
  return result;
}

// A broadcast is a cast into a larger tensor, so the cast's gradient sums down.
Id Recording::add_gradient_of(Id value, Id gradient, int64_t number) {
  const Id shape = add_shape_of(value);
  const Id result = add_like(value, tensor(value).dtype, Order::Same);
  add_node({Node::Kind::Backward, number, make_command("cast"), {shape, kNoId, gradient}, {result}});
  return result;
}

Id Recording::add_reshape(Id value, const Dims& shape, int64_t number) {
  const tops_tensor& x = tensor(value);
  const ViewStep step = {ViewStep::Kind::Reshape, shape};
  // This checks the shape before a copy is recorded, and fills in a -1.
  const TensorRef reshaped = sizes.resolve(*this, step).of(*shape_only_tensor(x.dtype, x.own_shape));
  if (varies(value) ? !is_row_major_result(value)
                    : !x.contiguous && (sizes.has_tokens(step) || !reshaped_strides(x, reshaped->own_shape)))
    value = add_copy(value, varies(value) ? Node::Copy::Optional : Node::Copy::No, number);
  return add_view(value, step);
}

void Recording::drop_unneeded(Node& node) {
  const tops_op& op = node.op();
  tops_needs needs = backward_needs(op, node.written_slots());
  if (node.reads[0] != kNoId && is_complex_sign(op, tensor(node.reads[0]).dtype)) needs.inputs |= bit(0);
  const auto keep_if = [&](bool is_needed, Id& value) {
    if (!is_needed && buffer_of(value) != kNoId) value = add_shape_of(value);
  };
  for (int i = 0; i < node.input_count(); ++i) keep_if(op.inputs.selects(needs.inputs, i), node.reads[i]);
  for (int i = 0; i < node.output_count(); ++i) {
    keep_if(op.outputs.selects(needs.outputs, i), node.reads[node.output_entry(i)]);
    keep_if(op.outputs.selects(needs.output_grads, i), node.reads[node.output_grad_entry(i)]);
  }
}

// A result that is row-major at the recorded sizes is given row-major strides at all others.
bool Recording::is_row_major_result(Id value) const {
  if (!is_intermediate(value) || !tensor(value).contiguous) return false;
  const Id all = buffers[buffer_of(value)].whole;
  return value == all || (!varies(value) && tensor(value).count == tensor(all).count);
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

std::string Recording::port_name(const std::vector<Port>& ports, size_t index) const {
  const std::string& name = ports[index].name;
  return concat(&ports == &inputs ? "input " : "output ", name.empty() ? concat(index) : quoted(name));
}

void Recording::check_axis(const NamedAxis& axis, const Values& at) const {
  const Extent first = sizes.axes()[axis.first].extent;
  if (axis.extent.in(at) == first.in(at)) return;
  const auto where = [&](Extent extent) {
    const tops_tensor& x = at.tensor(extent.value);
    const auto input = std::ranges::find(inputs, extent.value, &Port::value);
    const std::string owner = input != inputs.end() ? port_name(inputs, input - inputs.begin()) : "a value";
    if (is_scalar(x)) return concat(extent.in(at), " in ", owner);
    return concat(extent.in(at), " in ", owner, " (axis ", extent.axis, " of shape ", x.own_shape, ")");
  };
  fail(TOPS_ERROR_SHAPE, "axis ", quoted(axis.name), " is ", where(first), " but ", where(axis.extent));
}

}  // namespace tops::graph
