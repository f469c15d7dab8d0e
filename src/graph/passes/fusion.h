// Fuses elementwise commands, and a reduction after them, into steps that make one pass over memory.
#pragma once

#include "graph/ir/fusion.h"
#include "graph/ir/recording.h"

namespace tops::graph {

// A result that anything outside its chain reads is written to memory, and so ends a chain. The recording
// must have been pruned. The chains are found at the recorded sizes: see is_fused_at for other ones.
void fuse_chains(Recording& recording, tops_stream& stream);

// The rest is for the other passes that fuse.

// The kernel that is asked first to run the command, or null.
const Kernel* first_kernel(const Recording& recording, const Node& node);

// Whether a fused step of this backend may stand for the command. It must be the one that would run it alone.
bool can_fuse(const Recording& recording, const Node& node, const Backend* backend);

// Whether the command can also be a link of a chain.
bool is_link(const Recording& recording, const Node& node, const Backend* backend);

// For a command that can be fused.
Chain::Command command_of(const Recording& recording, const Node& node);

// Appends commands to the members, and makes them its links, which read these inputs.
void set_links(const Recording& recording, Fusion& fusion, std::span<const Node> links,
               std::span<const Id> inputs);

}  // namespace tops::graph
