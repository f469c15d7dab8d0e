#include "graph/executor/scalars.h"

namespace tops::graph {

ScalarCopies::Bits ScalarCopies::bits_of(const Values& values, const Node& member) {
  Bits bits = {};
  for (int i = 0; i < member.input_count(); ++i)
    bits[i] = member.reads[i] != kNoId ? values.tensor(member.reads[i]).scalar_bits[0] : 0;
  return bits;
}

void ScalarCopies::add_chain(const Values& values, FusedCall& call) {
  for (int i = 0; i < std::ssize(call.fusion().links); ++i) {
    const Node& member = call.fusion().link_members()[i];
    if (std::ranges::any_of(member.reads,
                            [&](Id x) { return x != kNoId && values.values[x].is_scalar_input; }))
      links_.push_back({&call, i, bits_of(values, member)});
  }
}

void ScalarCopies::add_seed(const Node& node, Attributes& attrs) {
  for (const auto& [name, scalar] : {std::pair("seed", node.seed.value), {"offset", node.seed.offset}}) {
    // attention's offset is that of its diagonal.
    const bool is_other = node.op().is("attention") && std::string_view(name) == "offset";
    const int index = scalar != kNoId && !is_other ? integer_attribute(node.op(), name) : -1;
    if (index >= 0) attributes_.push_back({&attrs, static_cast<size_t>(index), scalar});
  }
}

void ScalarCopies::update(const Values& values) {
  for (const auto& [attrs, index, scalar] : attributes_)
    attrs->set(index,
               integer_attr("", TOPS_ATTR_INT, static_cast<int64_t>(values.tensor(scalar).scalar_bits[0])));
  for (Link& link : links_) {
    const Bits bits = bits_of(values, link.call->fusion().link_members()[link.index]);
    if (bits == link.converted) continue;
    link.call->convert_scalars(values, link.index);
    link.converted = bits;
  }
}

}  // namespace tops::graph
