// The micro-kernels for one format on this processor.
#pragma once

#include "backends/cpu/quantised/activations.h"
#include "backends/cpu/quantised/panels.h"
#include "ops/quantised/geometry/quantised.h"

namespace tops::cpu::quantised {

// A strip is a few rows of x, whose runs alternate: run 0 of each row, then run 1. A tall one fills the
// registers.
inline constexpr int kLowRows = 4;
inline constexpr int kTallRows = kLanes == 16 ? 8 : 4;

// A panel's run of weights when it is expanded: a byte for each code, and two floats for each 16 weights.
inline constexpr int64_t kExpandedRunBytes = (kRunElements + 16) * kPanelColumns;

// The most columns that are summed before they are written.
inline constexpr int64_t kBlockColumns = 128;

// A stretch of one panel.
struct Chunk {
  const std::byte* blocks;
  int64_t runs;
  // For a plain format: a vector of scales and one of zero points, for each group of `group_runs` runs. The
  // first group may have begun before the chunk.
  const float* scales;
  const float* zero_points;
  int64_t group_runs;
  int64_t runs_before;
};

// The work of one call of a micro-kernel: to set or to add to the sums of a strip and a chunk.
struct Tile {
  const Run* strip;
  float* sums;  // in rows of kBlockColumns
  bool accumulates;
  gemm::Prefetch ahead;  // with a step for each run
};

struct Config {
  using Kernel = void (*)(const Chunk& chunk, const Tile& tile);

  BlockLayout layout;
  int64_t block_runs;
  // These decode the blocks in registers, for 1 and for kLowRows rows.
  Kernel one_row;
  Kernel low;
  // Many rows share the decoding: `tall` takes a chunk that `expand` has written.
  void (*expand)(const Chunk& chunk, std::byte* to);
  Kernel tall;
};

const Config& find_config(BlockFormat format);

}  // namespace tops::cpu::quantised
