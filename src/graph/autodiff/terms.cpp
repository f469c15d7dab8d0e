#include "graph/autodiff/terms.h"

namespace tops::graph {

Id Builder::value_of(Term x) {
  return x.is_number() ? r_.add_literal(scalar_tensor(TOPS_FLOAT64, &x.number)) : x.value;
}

Term Builder::widened(Term x) {
  const Id value = value_of(x);
  if (r_.tensor(value).dtype == type_ && !is_scalar(r_.tensor(value))) return term(value);
  return forward(command_of("cast", {dtype_attr(type_)}), {term(value)});
}

Term Builder::broadcast(Term x, Id like) {
  const Id value = x.is_number() ? widened(x).value : x.value;
  if (!r_.varies(value) && !r_.varies(like) && r_.tensor(value).own_shape == r_.tensor(like).own_shape)
    return term(value);
  return term(r_.add_view(value, {ViewStep::Kind::Broadcast, r_.extents(like)}));
}

Term Builder::with_kept_axes(Term x, Id like, AxisSet axes) {
  if (r_.tensor(x.value).rank == r_.tensor(like).rank) return x;
  return term(r_.add_view(x.value, {ViewStep::Kind::Reshape, reduced_shape(r_.extents(like), axes, true)}));
}

Term Builder::count(Id like, AxisSet axes) {
  const Dims extents = pick(r_.extents(like), axes);
  if (!r_.varies(like)) return widened(Term(static_cast<double>(element_count(extents))));
  Term product = widened(Term(1));
  for (const int64_t extent : extents)
    product = product * term(r_.add_literal(scalar_tensor(TOPS_INT64, &extent)));
  return product;
}

Term Builder::forward(const tops_command& command, const std::vector<Term>& inputs) {
  std::vector<Id> reads(command.op->inputs.count, kNoId);
  std::vector<const tops_tensor*> operands(reads.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    reads[i] = value_of(inputs[i]);
    operands[i] = &r_.tensor(reads[i]);
  }
  tops_tensor* inferred = nullptr;
  check_forward(command, {operands.data(), static_cast<int>(operands.size())}, {&inferred, 1}, 0);
  const TensorRef like(inferred);
  const Id result = r_.add_intermediate(like->dtype, like->own_shape);
  r_.add_node({Node::Kind::Forward, number_, command, std::move(reads), {result}});
  return term(result);
}

Term Builder::backward(const tops_command& command, int input, Id gradient, std::vector<Id> inputs,
                       Id output) {
  const Id like = inputs[input] != kNoId ? inputs[input] : gradient;
  const Id result = r_.add_like(like, r_.tensor(like).dtype);
  Node node = {Node::Kind::Backward, number_, command, std::move(inputs)};
  node.writes.assign(node.reads.size(), kNoId);
  node.writes[input] = result;
  node.reads.insert(node.reads.end(), {output, gradient});
  r_.drop_unneeded(node);
  r_.add_node(std::move(node));
  return term(result);
}

Id Builder::gradient_of(Id value, Term gradient) {
  const tops_tensor& x = r_.tensor(value);
  const tops_tensor& g = r_.tensor(gradient.value);
  if (x.own_shape != g.own_shape) return r_.add_gradient_of(value, gradient.value, number_);
  if (r_.varies(value) || r_.varies(gradient.value)) return r_.add_sum_to(gradient.value, value, number_);
  return x.dtype == g.dtype ? gradient.value
                            : forward(command_of("cast", {dtype_attr(x.dtype)}), {gradient}).value;
}

tops_command command_of(const char* op, std::initializer_list<tops_attr> attrs) {
  return make_command(op, attrs.begin(), static_cast<int32_t>(attrs.size()));
}

Term apply(const char* op, const std::vector<Term>& inputs, std::initializer_list<tops_attr> attrs) {
  return std::ranges::find(inputs, false, &Term::is_number)->builder->forward(command_of(op, attrs), inputs);
}

Term reduce(const char* op, Term x, AxisSet axes) {
  const Dims list = list_of(axes);
  return apply(op, {x}, {list_attr("axes", list), flag_attr("keepdims")});
}

// Two numbers would not have the working type.
Term where(Term condition, Term x, Term y) {
  return apply("where", {condition, x.is_number() && y.is_number() ? condition.builder->widened(x) : x, y});
}

}  // namespace tops::graph
