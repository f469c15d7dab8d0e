// Keeps the images between convs, pools and norms channels-last, in both passes.
#pragma once

#include "graph/passes/layout.h"

namespace tops::graph {

// Inputs, outputs and whatever an op's LayoutRule does not leave free keep their recorded strides.
void choose_channels_last(Recording& recording, const ViewRules& views);

}  // namespace tops::graph
