// Where the values between steps live.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

// For each buffer, the first of those whose memory it takes over in place; failing that, itself.
using InPlaceRoots = std::vector<Id>;

InPlaceRoots share_in_place(const Recording& recording);

// Offsets into one block. Memory is used again once its last reader has run.
struct Arena {
  static constexpr int kNoOutput = -1;

  std::vector<int> outputs;      // for each home, the output in whose memory it is instead
  std::vector<int64_t> offsets;  // for each other home of made buffers
  std::vector<int64_t> scratch;  // for each step
  int64_t bytes = 0;
};

Arena lay_out(const Recording& recording, const InPlaceRoots& roots, std::span<const int64_t> scratch_bytes);

}  // namespace tops::graph
