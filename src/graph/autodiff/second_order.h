// The gradients of a backward command, for gradients of gradients. They are made of other commands that have
// gradients in turn.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

// Fails unless the backward command is that of an elementwise op, a reduction, a cast or matmul.
void require_second_order(const Node& backward);

// A part of the gradient of an entry of a node's `reads`. It has that operand's type and shape.
struct GradientPart {
  int entry;
  Id value;
};

// Given the gradient of what a backward command writes for one input, records its parts of the gradients of
// the `wanted` entries. A part that is 0 is left out.
std::vector<GradientPart> record_second_order(Recording& recording, const Node& backward, int input,
                                              Id gradient, const std::vector<bool>& wanted);

}  // namespace tops::graph
