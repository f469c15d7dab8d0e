#include "graph/passes/stacks.h"

#include "dispatch/registry.h"

namespace tops::graph {

bool StackCall::can_follow(const Node& first, const Node& second) {
  return first.fusion && first.fusion->is_passed_on && second.fusion && second.fusion->is_product() &&
         second.reads[FusedProduct::kShared] == first.writes[0];
}

StackCall::StackCall(const Values& values, std::span<const Member> members)
    : step_{Node::Kind::Forward, members.back().step->number,
            tops_command{&registry().stack_op(), nullptr, members.back().command->backend}} {
  const auto fusion = std::make_shared<Fusion>();
  for (const auto& [step, command] : members) {
    const size_t first = step_.reads.size();
    step_.reads.insert(step_.reads.end(), step->reads.begin(), step->reads.end());
    if (first > 0) step_.reads[first + FusedProduct::kShared] = kNoId;
    layers_.push_back(
        {commands_.emplace_back(*command).attrs->values(), values.tensor(step->writes[0]).own_shape});
    fusion->members.insert(fusion->members.end(), step->fusion->members.begin(), step->fusion->members.end());
    fusion->products.push_back(step->fusion->products[0]);
  }
  stack_.layers = layers_;
  step_.reads.resize(ConvStack::kSlots, kNoId);
  step_.writes = members.back().step->writes;
  step_.fusion = fusion;
  step_.command.attrs = address_attribute(step_.op(), &stack_);
}

}  // namespace tops::graph
