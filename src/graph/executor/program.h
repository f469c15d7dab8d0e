// What compiling makes of a recording: the steps, for all sizes. It never changes, but for the elements of
// its folded constants at the first run, so all runs share it.
#pragma once

#include <tensorops/graph.h>

#include "graph/passes/folding.h"
#include "graph/passes/memory.h"
#include "graph/passes/shapes.h"

namespace tops::graph {

// Steps whose sizes are all known before the first runs. Each segment but the last ends in a dynamic op.
struct Segment {
  struct Result {
    Block block;
    Id value;
  };

  size_t first = 0;  // among the steps
  size_t end = 0;
  std::vector<Result> results = {};  // those that need a block, but for the dynamic op's own
  std::vector<Block> last_uses = {};
};

struct Program {
  Program(Recording recording, tops_stream& stream, const tops_compile_options& options);

  const std::vector<Node>& steps() const { return r.nodes; }
  int input_count() const { return static_cast<int>(r.inputs.size()); }
  int output_count() const { return static_cast<int>(r.outputs.size()); }
  // The index of the output, or -1 if the block is none.
  int output_of(Block block) const {
    return block >= input_count() && block < input_count() + output_count() ? block - input_count() : -1;
  }

  ShapeRules shapes;
  Recording r;
  Folding folding;
  Aliases aliases;
  std::vector<Segment> segments;
  std::vector<Block> blocks;  // by buffer
  int block_count = 0;
  size_t first_commit = 0;  // the first step that writes an input or a bound tensor

 private:
  void apply_passes(tops_stream& stream, const tops_compile_options& options);
  void cut_into_segments();
  void assign_blocks();
};

}  // namespace tops::graph
