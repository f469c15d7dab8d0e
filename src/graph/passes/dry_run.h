// Only a kernel knows whether it takes a problem, and how much scratch it needs. So each is run once.
#pragma once

#include <deque>

#include "graph/passes/memory.h"
#include "dispatch/workspace.h"

namespace tops::graph {

struct Scripts {
  std::deque<Workspace::Script> distinct;
  std::vector<const Workspace::Script*> of_step;
};

// Fails, naming the command, if no backend takes a step. Steps that differ only in where their operands lie
// share a rehearsal. It leaves `workspace` with room for them all.
void rehearse(const Recording& recording, const Homes& homes, tops_stream& stream, Scripts& scripts,
              Workspace& workspace);

}  // namespace tops::graph
