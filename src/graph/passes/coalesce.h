// Coalescing: lets a new version of a result be the old one's memory, so that a write to a part of it copies
// nothing.
#pragma once

#include "graph/passes/shapes.h"

namespace tops::graph {

// Removes each Version copy whose patches change nothing that is still read of the old version, and makes one
// buffer of the two. It must come after `prune` and before `fuse`.
void coalesce_versions(Recording& recording, const ShapeRules& shapes);

}  // namespace tops::graph
