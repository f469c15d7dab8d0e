#include "graph/ir/node.h"

#include "graph/ir/fusion.h"

namespace tops::graph {

int integer_attribute(const tops_op& op, std::string_view name) {
  const auto found = std::ranges::find_if(
      op.attrs, [&](const tops_attr_info& info) { return info.type == TOPS_ATTR_INT && info.name == name; });
  return found != op.attrs.end() ? static_cast<int>(found - op.attrs.begin()) : -1;
}

uint64_t Node::written_slots() const {
  const Slots& slots = is_backward() ? op().inputs : op().outputs;
  uint64_t mask = 0;
  for (int i = 0; i < std::ssize(writes); ++i) mask |= writes[i] != kNoId ? bit(slots.slot_of(i)) : 0;
  return mask;
}

BackwardArguments Node::backward_arguments(tops_tensor** tensors) const {
  return {.output_grads = {tensors + output_grad_entry(0), output_count()},
          .inputs = {tensors, input_count()},
          .outputs = {tensors + output_entry(0), output_count()},
          .input_grads = {tensors + reads.size(), input_count()},
          .wanted = 0,
          .accumulate = accumulate};
}

void append_to(std::string& text, const Node& node) {
  text += concat("command ", node.number, ", ", node.op().info.name, node.is_backward() ? " backward" : "");
}

void rethrow_in(const Node& node) {
  if (!node.fusion) rethrow_with(concat("command ", node.number, ", "));
  const std::vector<Node>& members = node.fusion->members;
  rethrow_with(node.fusion->is_product()
                   ? concat("the fused product that starts with ", members.front(), ": ")
                   : concat("the chain that ends in ", members.back(), ": "));
}

void run_node(const Node& node, const tops_command& command, tops_stream& stream, tops_tensor** tensors,
              Workspace& workspace) try {
  if (node.is_backward()) return backward(command, stream, node.backward_arguments(tensors), &workspace);
  const int inputs = node.input_count();
  forward(command, stream, {tensors, inputs}, {tensors + inputs, node.output_count()},
          node.is_dynamic() ? node.written_slots() : 0, &workspace);
} catch (...) {
  rethrow_in(node);
}

}  // namespace tops::graph
