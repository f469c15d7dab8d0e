// graph/passes has the compiler's passes over a Recording.
//
//   schedule.h  This file: which commands run, and in what order
//   fusion.h    Replaces chains of elementwise commands by fused steps
//   dry_run.h   Runs each distinct step once, to learn its kernels and its scratch memory
//   memory.h    Computes in place where it can, and gives every value an offset in one arena
//
// executor/plan.cpp applies them in this order:
//
//   drop_past(r);
//   prune(r);
//   check_past_results(r);
//   fuse(r, stream);
//   hoist_writes(r);
//   const InPlaceRoots roots = share_in_place(r);
//   dry_run(r, roots, stream, records, workspace);
//   const Arena arena = plan_memory(r, roots, scratch_bytes);  // each step's, from its record
//
// Other ranks wait for a collective, so no pass drops or moves one.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

// Drops the commands that have run already. Those of their results that a run is given become plain inputs.
void drop_past(Recording& recording);

// Fails if any other result of theirs is still read.
void check_past_results(const Recording& recording);

// Dead-code elimination: keeps only the commands, and the gradients of a backward command, on which an output
// or a write to the caller's memory depends.
void prune(Recording& recording);

// Moves each command that only writes the caller's memory to just after the last that it must follow. An
// optimiser's step then takes its gradient from the cache, and frees it for the next.
void hoist_writes(Recording& recording);

}  // namespace tops::graph
