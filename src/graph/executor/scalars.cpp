#include "graph/executor/scalars.h"

#include "graph/passes/fusion.h"

namespace tops::graph {

RunScalars::RunScalars(Recording& recording) : r_(recording), has_changed_(recording.values.size()) {
  std::vector<bool> is_given(r_.values.size());
  for (int i = 0; i < std::ssize(r_.inputs); ++i) {
    TensorRef& input = r_.values[r_.inputs[i]].tensor;
    if (!is_scalar(*input)) continue;
    input = scalar_tensor(input->dtype, &input->scalar_bits);
    is_given[r_.inputs[i]] = true;
    inputs_.push_back(i);
  }
  for (Node& node : r_.nodes) {
    own_attributes(node);
    for (int i = 0; node.fusion && i < std::ssize(node.fusion->links); ++i) {
      if (std::ranges::any_of(node.fusion->members[i].reads, [&](Id x) { return x != kNoId && is_given[x]; }))
        links_.push_back({node.fusion.get(), i});
    }
  }
}

void RunScalars::own_attributes(Node& node) {
  if (node.seed.value == kNoId && node.seed.offset == kNoId) return;
  const tops_op& op = node.op();
  const auto own = std::make_shared<Attributes>(op.attrs);
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    const tops_attr& attr = *node.command.attrs->values()[i];
    if (attr.type != TOPS_ATTR_NONE) own->set(i, attr);
  }
  node.command.attrs = own;
  for (const auto& [name, scalar] : {std::pair("seed", node.seed.value), {"offset", node.seed.offset}}) {
    const int index = integer_attribute(op, name);
    if (scalar != kNoId && index >= 0) attributes_.push_back({own.get(), static_cast<size_t>(index), scalar});
  }
}

void RunScalars::set(GivenTensors inputs, tops_stream& stream) {
  const bool was_settled = std::exchange(is_settled_, false);
  for (const int i : inputs_) {
    const Id value = r_.inputs[i];
    const uint64_t bits = inputs[i]->scalar_bits;
    has_changed_[value] = std::exchange(r_.values[value].tensor->scalar_bits, bits) != bits || !was_settled;
  }
  for (const auto& [values, index, scalar] : attributes_)
    values->set(index, integer_attr("", TOPS_ATTR_INT, static_cast<int64_t>(r_.tensor(scalar).scalar_bits)));
  for (const auto& [fusion, index] : links_) {
    const Node& member = fusion->members[index];
    if (std::ranges::none_of(member.reads, [&](Id x) { return x != kNoId && has_changed_[x]; })) continue;
    try {
      convert_scalars(r_, *fusion, index, stream);
    } catch (...) {
      rethrow_with(concat(member, ": "));
    }
  }
  is_settled_ = true;
}

}  // namespace tops::graph
