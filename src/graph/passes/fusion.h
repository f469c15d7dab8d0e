// Fuses elementwise commands, and a reduction after them, into steps that make one pass over memory.
#pragma once

#include "graph/ir/fusion.h"

namespace tops::graph {

// Checks the scalars of one link as its eager call would, and puts them in the chain in the types that
// inference chooses. Those may depend on their values.
void convert_scalars(const Recording& recording, Fusion& fusion, int link, tops_stream& stream);

// A result that anything outside its chain reads is written to memory, and so ends a chain. The recording
// must have been pruned.
void fuse(Recording& recording, tops_stream& stream);

}  // namespace tops::graph
