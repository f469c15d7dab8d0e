// What a fused node holds: the commands that it replaces, and the links that its kernel runs.
#pragma once

#include "base/chain.h"
#include "graph/ir/node.h"

namespace tops::graph {

struct Fusion {
  std::vector<Node> members;  // in their order; they own what the links point at
  std::vector<Chain::Link> links;
  Chain::Command reduction;  // the last member, if it has an op
  Id shaped_like = kNoId;    // the value that has the chain's shape
  int input_count = 0;       // the scalars are numbered after the inputs
  int scalar_count = 0;

  bool reduces() const { return reduction.op != nullptr; }
};

// The one result of a command that can be fused.
inline Id result_of(const Node& node) {
  return *std::ranges::find_if(node.writes, [](Id value) { return value != kNoId; });
}

}  // namespace tops::graph
