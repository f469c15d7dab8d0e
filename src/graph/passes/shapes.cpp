#include "graph/passes/shapes.h"

#include "layout/axis_order.h"

namespace tops::graph {

ShapeRules::ShapeRules(const Recording& r) {
  for (size_t at = 0; at < r.nodes.size(); ++at) {
    if (r.nodes[at].varies) rules.push_back({r.nodes[at], at, r.nodes[at].is_dynamic() && at >= r.past});
  }
}

void ShapeInference::set_layout(Id value, const tops_tensor& x) {
  values_.values[value].tensor = layout_tensor(r_.buffer_of(value), x.dtype, x.own_shape, x.own_strides);
}

void ShapeInference::set_shape(Id value, const Dims& shape) {
  TensorRef& own = values_.values[value].tensor;
  const tops_tensor& recorded = r_.tensor(value);
  if (own->own_shape == shape) return;
  if (r_.buffer_of(value) == kNoId) {
    own = shape_only_tensor(recorded.dtype, shape);
    return;
  }
  const Dims strides = r_.values[value].keeps_order ? strides_in_order(memory_order(recorded), shape)
                                                    : strides_like(recorded, shape);
  own = layout_tensor(r_.buffer_of(value), recorded.dtype, shape, strides);
}

void ShapeInference::update_operands(const Node& node) {
  for (const Id value : node.reads) {
    if (!r_.varies(value) || r_.buffer_of(value) != kNoId) continue;
    const Value& literal = r_.values[value];
    if (literal.like != kNoId) set_shape(value, values_.tensor(literal.like).own_shape);
    if (literal.size == 0) continue;
    const int64_t size = r_.sizes.resolve(values_, literal.size);
    if (static_cast<int64_t>(values_.tensor(value).scalar_bits[0]) != size)
      values_.values[value].tensor = scalar_tensor(TOPS_INT64, &size);
  }
  for (const Id value : node.writes) {
    if (!r_.varies(value) || r_.values[value].like == kNoId) continue;
    const Dims& shape = values_.tensor(r_.values[value].like).own_shape;
    if (r_.values[value].is_past_result && !has_shape(values_.tensor(value), shape)) {
      fail(TOPS_ERROR_SHAPE, node.op().info.name, ": the input for its result has shape ",
           values_.tensor(value).own_shape, " but must have ", shape);
    }
    set_shape(value, shape);
  }
}

void ShapeInference::infer_command(const Node& node) {
  tops_command sized;
  if (node.sized_attrs)
    sized = {&node.op(), r_.sizes.resolve(values_, node.op(), *node.sized_attrs), node.command.backend};
  const tops_command& command = node.sized_attrs ? sized : node.command;
  const auto is_inferred = [&](Id value) {
    return value != kNoId &&
           (node.is_dynamic() || (r_.is_defined_by_write(value) && r_.values[value].like == kNoId));
  };
  const auto tensor_of = [&](Id value) {
    return value != kNoId ? values_.values[value].tensor.get() : nullptr;
  };
  tensors_.clear();
  for (const Id value : node.reads) tensors_.push_back(tensor_of(value));
  for (const Id value : node.writes) tensors_.push_back(is_inferred(value) ? nullptr : tensor_of(value));
  if (node.is_backward()) return check_backward(command, node.backward_arguments(tensors_.data()));

  const int count = node.output_count();
  tops_tensor** outputs = tensors_.data() + node.reads.size();
  SlotArray<TensorRef> made(count);
  check_forward(command, {tensors_.data(), node.input_count()}, {outputs, count}, node.written_slots());
  for (int i = 0; i < count; ++i) {
    if (outputs[i] != tensor_of(node.writes[i])) made[i] = TensorRef(outputs[i]);
  }
  for (int i = 0; i < count && !node.is_dynamic(); ++i) {
    if (!is_inferred(node.writes[i])) continue;
    const tops_tensor& recorded = r_.tensor(node.writes[i]);
    if (made[i]->rank != recorded.rank || made[i]->dtype != recorded.dtype) {
      fail(TOPS_ERROR_SHAPE, node.op().info.name, ": its result would be ", dtype_name(made[i]->dtype), " ",
           made[i]->own_shape, ", but was recorded as ", dtype_name(recorded.dtype), " ", recorded.own_shape,
           ", and neither a rank nor a type may vary");
    }
    set_shape(node.writes[i], made[i]->own_shape);
  }
}

void ShapeInference::infer(const Node& node) try {
  if (node.is_view()) {
    values_.values[node.writes[0]].tensor =
        r_.sizes.resolve(values_, node.view).of(values_.tensor(node.reads[0]));
    return;
  }
  update_operands(node);
  if (node.copy == Node::Copy::No) infer_command(node);
} catch (...) {
  if (node.is_view()) rethrow_with("a view: ");
  rethrow_in(node);
}

void ShapeInference::check_input_axes() const {
  const auto is_given = [&](const NamedAxis& axis) {
    const Id value = axis.extent.value;
    return r_.values[value].is_scalar_input ||
           (r_.is_in(Buffer::Kind::Input, value) && r_.buffers[r_.buffer_of(value)].whole == value);
  };
  for (const NamedAxis& axis : r_.sizes.axes()) {
    if (is_given(axis) && is_given(r_.sizes.axes()[axis.first])) r_.check_axis(axis, values_);
  }
}

void ShapeInference::check_axes_before(size_t position) {
  const std::vector<NamedAxis>& axes = r_.sizes.axes();
  for (; cursor.axis < axes.size() && axes[cursor.axis].position <= position; ++cursor.axis)
    r_.check_axis(axes[cursor.axis], values_);
}

void ShapeInference::infer_segment(bool is_recorded) {
  while (cursor.rule < rules_.size()) {
    const ShapeRules::Rule& rule = rules_[cursor.rule++];
    check_axes_before(rule.position);
    try {
      if (!is_recorded) infer(rule.node);
    } catch (...) {
      rethrow_with_sizes();
    }
    if (rule.ends_segment) return;
  }
  check_axes_before(SIZE_MAX);
}

void ShapeInference::rethrow_with_sizes() const {
  OwnedError error = caught_error();
  const std::string context = r_.sizes.context(values_, cursor.axis);
  if (context.empty()) throw ForeignError{error.release()};
  fail(error->code, error->message, ", ", context);
}

}  // namespace tops::graph
