// Fuses elementwise commands, and a reduction after them, into steps that make one pass over memory.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

// A result that anything outside its chain reads is written to memory, and so ends a chain. The recording
// must have been pruned. The chains are found at the recorded sizes: see is_chain_at for other ones.
void fuse(Recording& recording, tops_stream& stream);

}  // namespace tops::graph
