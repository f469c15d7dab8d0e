#include "graph/passes/layout.h"

#include "dispatch/chain_op.h"
#include "layout/axes.h"
#include "layout/axis_order.h"

namespace tops::graph {
namespace {

bool is_plain_copy(const Recording& r, const Node& node) {
  if (node.is_backward() || !is_cast(node.op()) || layout_rule(r, node) != LayoutRule::Elementwise)
    return false;
  if (node.copy != Node::Copy::No && node.copy != Node::Copy::Optional) return false;
  const tops_tensor& x = r.tensor(node.reads[0]);
  const tops_tensor& result = r.tensor(node.writes[0]);
  const auto saturates = [](const tops_attr* attr) {
    return attr->type == TOPS_ATTR_BOOL && attr->integer != 0;
  };
  return r.is_defined_by_write(node.writes[0]) && x.dtype == result.dtype &&
         x.own_shape == result.own_shape && result.contiguous &&
         std::ranges::none_of(std::span(node.command.attrs->values(), node.op().attrs.size()), saturates);
}

bool can_write_in_order(const Recording& r, const Node& node, Id result, const Dims& order) {
  if (node.is_backward() || node.copy != Node::Copy::No || node.writes[0] != result) return false;
  const LayoutRule rule = layout_rule(r, node);
  // Only the elementwise driver is fast in every order.
  if (rule == LayoutRule::Recorded || rule == LayoutRule::Elementwise) return rule == LayoutRule::Elementwise;
  return order.back() == order.rank() - 1 || (rule == LayoutRule::Image && order.back() == 1);
}

}  // namespace

ViewRules view_rules(const Recording& r) {
  ViewRules views;
  for (const Node& node : r.nodes) {
    if (node.is_view()) views.push_back({node.writes[0], node.reads[0], node.view});
  }
  return views;
}

void reorder_buffers(Recording& r, const ViewRules& views, std::span<const Dims> orders) {
  const auto is_reordered = [&](Id value) {
    return r.buffer_of(value) != kNoId && r.buffer_of(value) < std::ssize(orders) &&
           orders[r.buffer_of(value)].rank() > 0;
  };
  std::vector<bool> is_view(r.values.size());
  for (const ViewRule& rule : views) is_view[rule.view] = true;
  // Each version that shares a buffer is a whole value of it.
  for (Id id = 0; id < std::ssize(r.values); ++id) {
    if (is_view[id] || !is_reordered(id)) continue;
    Value& value = r.values[id];
    const Dims& shape = value.tensor->own_shape;
    value.tensor = layout_tensor(value.buffer, value.tensor->dtype, shape,
                                 strides_in_order(orders[value.buffer], shape));
    value.keeps_order = true;
  }
  for (const ViewRule& rule : views) {
    if (is_reordered(rule.view))
      r.values[rule.view].tensor = r.sizes.resolve(r, rule.step).of(r.tensor(rule.source));
  }
}

bool sums_broadcast(const Values& values, const Node& node) {
  if (!node.is_backward() && node.copy != Node::Copy::Summing) return false;
  const Id gradient = node.reads[node.is_backward() ? node.output_grad_entry(0) : 0];
  return std::ranges::any_of(node.writes, [&](Id value) {
    return value != kNoId &&
           (gradient == kNoId || values.tensor(value).own_shape != values.tensor(gradient).own_shape);
  });
}

bool is_unbatched_conv(const Recording& r, const Node& node) {
  return (node.op().is("conv") || node.op().is("conv_transpose")) &&
         r.tensor(node.reads[0]).rank < r.tensor(node.reads[1]).rank;
}

LayoutRule layout_rule(const Recording& r, const Node& node) {
  const Backend* named = node.command.backend;
  if (r.device != &kCpu || node.crosses_devices || (named != nullptr && !named->is_built_in))
    return LayoutRule::Recorded;
  if (is_unbatched_conv(r, node)) return LayoutRule::Recorded;
  const LayoutRule rule = tops::layout_rule(node.op(), node.pass());
  return rule == LayoutRule::Elementwise && sums_broadcast(r, node) ? LayoutRule::Recorded : rule;
}

void absorb_permutations(Recording& r, const ViewRules& views) {
  struct Use {
    int count = 0;  // of its reads and writes, or more if its layout is fixed
    const Node* writer = nullptr;
  };
  constexpr int kWriteAndRead = 2;
  std::vector<Use> uses(r.buffers.size());
  std::unordered_map<Id, Dims> axes_of;  // of a permutation: the axis of its buffer that each of its own is
  for (const Port& output : r.outputs) uses[r.buffer_of(output.value)].count = kWriteAndRead;
  for (const auto& [view, source, step] : views) {
    if (!r.is_intermediate(view)) continue;
    if (step.kind != ViewStep::Kind::Permute && step.kind != ViewStep::Kind::Same) {
      uses[r.buffer_of(view)].count = kWriteAndRead;
      continue;
    }
    const Dims& shape = r.tensor(source).own_shape;
    const auto known = axes_of.find(source);
    const Dims before = known != axes_of.end() ? known->second : list_of(all_axes(shape.rank()));
    Dims& axes = axes_of[view] = before;
    for (int i = 0; i < step.arguments.rank(); ++i) axes[i] = before[resolve_axis(step.arguments[i], shape)];
  }
  for (const Node& node : r.nodes) {
    r.for_each_buffer(node.reads, [&](Id, Id buffer) { ++uses[buffer].count; });
    r.for_each_buffer(node.writes, [&](Id, Id buffer) { uses[buffer] = {uses[buffer].count + 1, &node}; });
  }

  std::vector<Dims> orders;
  for (Node& node : r.nodes) {
    const auto axes = node.reads.size() == 1 ? axes_of.find(node.reads[0]) : axes_of.end();
    if (axes == axes_of.end() || std::ranges::is_sorted(axes->second) || !is_plain_copy(r, node)) continue;
    const Id buffer = r.buffer_of(node.reads[0]);
    const Use& use = uses[buffer];
    if (use.count != kWriteAndRead ||
        !can_write_in_order(r, *use.writer, r.buffers[buffer].whole, axes->second))
      continue;
    orders.resize(r.buffers.size());
    orders[buffer] = axes->second;
    node.copy = Node::Copy::Optional;
  }
  if (!orders.empty()) reorder_buffers(r, views, orders);
}

}  // namespace tops::graph
