// Only a kernel knows whether it takes a problem, and how much scratch it needs. So each is run once.
#pragma once

#include <deque>

#include "dispatch/workspace.h"
#include "graph/passes/memory.h"

namespace tops::graph {

struct Scripts {
  std::deque<Workspace::Script> distinct;
  std::vector<const Workspace::Script*> of_step;
};

// Fails, naming the command, if no backend takes a step. Steps that differ only in where their operands lie
// share a dry run. It leaves `workspace` with room for them all.
void dry_run(const Recording& recording, const InPlaceRoots& roots, tops_stream& stream, Scripts& scripts,
             Workspace& workspace);

}  // namespace tops::graph
