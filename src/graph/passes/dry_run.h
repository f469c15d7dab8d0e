// Dry runs. Only a kernel knows whether it takes a problem and how much scratch memory it needs, so each
// distinct step is run once on placeholder tensors.
#pragma once

#include <deque>

#include "dispatch/workspace.h"
#include "graph/passes/memory.h"

namespace tops::graph {

struct DryRunRecords {
  std::deque<Preparation> distinct;
  std::vector<const Preparation*> of_step;
};

// Fails, naming the command, if no backend takes a step. Steps that differ only in where their operands lie
// share a dry run. Afterwards `workspace` can replay any of them without allocating.
void dry_run(const Recording& recording, const InPlaceRoots& roots, tops_stream& stream,
             DryRunRecords& records, Workspace& workspace);

}  // namespace tops::graph
