// Which commands run, and in what order. Other ranks wait for a collective, so none is dropped or moved.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

// Drops the commands that have run already. Those of their results that a run is given become plain inputs.
void drop_past(Recording& recording);

// Fails if any other result of theirs is still read.
void check_past_results(const Recording& recording);

// Leaves the commands, and the gradients among their results, on which an output or a write depends.
void prune(Recording& recording);

// Moves each command that only writes the caller's memory to just after the last that it must follow. An
// optimiser's step then takes its gradient from the cache, and frees it for the next.
void hoist_writes(Recording& recording);

}  // namespace tops::graph
