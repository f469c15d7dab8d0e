// Joins elementwise commands, and a reduction after them, into steps that make one pass over memory.
#pragma once

#include "base/chain.h"
#include "graph/recording.h"

namespace tops::graph {

struct Fusion {
  std::vector<Node> members;  // in their order; they own what the links point at
  std::vector<Chain::Scalar> scalars;
  std::vector<Chain::Link> links;
  Chain chain;
};

// A result that anything outside its chain reads is written to memory, and so ends a chain. The recording
// must have been pruned.
void fuse(Recording& recording, tops_stream& stream);

}  // namespace tops::graph
