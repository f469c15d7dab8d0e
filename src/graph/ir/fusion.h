// What a fused node holds: the commands that it replaces, and the chain that its kernel runs.
#pragma once

#include "base/chain.h"
#include "graph/ir/recording.h"

namespace tops::graph {

struct Fusion {
  std::vector<Node> members;  // in their order; they own what the links point at
  std::vector<Chain::Scalar> scalars;
  std::vector<Chain::Link> links;
  Chain chain;
  int input_count = 0;  // the scalars are numbered after the inputs
};

}  // namespace tops::graph
