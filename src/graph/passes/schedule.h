// graph/passes has the compiler's passes. These rewrite a Recording once, for all sizes:
//
//   schedule.h       This file: which commands run, and in what order
//   coalesce.h       Removes the copies between the versions of a result that is overwritten
//   folding.h        Takes out the commands that read only constants, to run them once
//   layout.h         Changes the strides of intermediates, so that a copy of a permutation can be dropped
//   channels_last.h  Changes those of the images between convs, pools and norms
//   fusion.h         Replaces chains of elementwise commands by fused steps
//   products.h       Gives products their epilogues, and joins those that share an input
//
// executor/program.cpp applies them in this order:
//
//   drop_past(r);
//   prune(r);
//   check_past_results(r);
//   coalesce_versions(r, shapes);
//   folding.take_from(r, stream);
//   absorb_permutations(r, views);
//   choose_channels_last(r, views);
//   fuse_chains(r, stream);
//   fuse_epilogues(r, stream, trades);
//   join_products(r, stream, trades);
//   mark_stacks(r, stream, trades);
//   offer_trades(r, stream, trades);
//   hoist_writes(r);
//   mark_shareable_copies(r);
//
// And executor/binder.cpp repeats these for each set of sizes:
//
//   shapes.h      Infers the layout of each value that varies
//   fused_call.h  Makes a fused step's call
//   stacks.h      Joins the steps of a few convs into one
//   memory.h      Shares memory in place where it can, and gives every value an offset in one arena
//   prepare.h     Learns each distinct step's kernels and scratch memory
//   dry_run.h     Does that by running the step, if a plugin's kernel has no prepare function
//
// No pass drops or moves a collective or a dynamic op.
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

// Sets Node::may_share.
void mark_shareable_copies(Recording& recording);

}  // namespace tops::graph
