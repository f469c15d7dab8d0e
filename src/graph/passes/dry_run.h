// Dry runs. A plugin's kernel that has no prepare function tells what it takes and how much scratch memory it
// needs only when it runs. So a step that reaches one is run once on placeholder tensors.
#pragma once

#include "dispatch/workspace.h"
#include "graph/passes/step_memory.h"

namespace tops::graph {

void dry_run(const Node& node, const tops_command& command, const StepMemory& memory, tops_stream& stream,
             Workspace& workspace, Preparation& record);

}  // namespace tops::graph
