// Stacks of convs (base/fused_product.h), whose inner results never reach memory. Whether one pays depends on
// the sizes and the threads, so each binding makes its own, from steps that `mark_stacks` has marked.
#pragma once

#include "graph/passes/fused_call.h"

namespace tops::graph {

class StackCall {
 public:
  // A fused product, as it has been bound.
  struct Member {
    const Node* step;
    const tops_command* command;
  };

  // Whether the second may follow the first in a stack.
  static bool can_follow(const Node& first, const Node& second);

  StackCall(const Values& values, std::span<const Member> members);
  StackCall(const StackCall&) = delete;
  StackCall& operator=(const StackCall&) = delete;

  // It reads what the members do, but for the results between them.
  const Node& step() const { return step_; }

 private:
  std::vector<tops_command> commands_;
  std::vector<ConvStack::Layer> layers_;
  ConvStack stack_;
  Node step_;
};

}  // namespace tops::graph
