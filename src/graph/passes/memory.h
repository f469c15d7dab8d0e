// Memory planning: where the values between steps live.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

// For each buffer, its root: the first buffer in the sequence of those whose memory it takes over in place. A
// buffer that takes over none is its own root.
using InPlaceRoots = std::vector<Id>;

InPlaceRoots share_in_place(const Recording& recording);

// Offsets into one block. Memory is used again once its last reader has run.
struct Arena {
  static constexpr int kNoOutput = -1;

  std::vector<int> outputs;      // for each root, the output whose memory it uses, or kNoOutput
  std::vector<int64_t> offsets;  // for each other root that is an intermediate
  std::vector<int64_t> scratch;  // for each step
  int64_t bytes = 0;
};

Arena plan_memory(const Recording& recording, const InPlaceRoots& roots,
                  std::span<const int64_t> scratch_bytes);

}  // namespace tops::graph
