// Chooses the strides of intermediates on the CPU, where that changes no bit of any result. Each op's
// LayoutRule says which of its operands are free. These passes come after pruning and before fusion.
#pragma once

#include "base/layout_rule.h"
#include "graph/ir/recording.h"

namespace tops::graph {

// What a view node said, which pruning removes.
struct ViewRule {
  Id view;
  Id source;
  ViewStep step;
};
using ViewRules = std::vector<ViewRule>;

// In the order of the nodes, and so with each source before its views.
ViewRules view_rules(const Recording& recording);

// Gives each value of these buffers the layout that it has if their axes lie in these orders. An order with
// no axes leaves its buffer as it is. None of the others may have a view that reshapes it.
void reorder_buffers(Recording& recording, const ViewRules& views, std::span<const Dims> orders);

// Whether the node is a backward command, or a Summing copy, that sums over a broadcast at these sizes. It
// must be elementwise.
bool sums_broadcast(const Values& values, const Node& node);

// The rule of its op, or `Recorded` if it sums over a broadcast.
LayoutRule layout_rule(const Recording& recording, const Node& node);

// Its channels are axis 0, where the passes on images and on epilogues do not look for them.
bool is_unbatched_conv(const Recording& recording, const Node& node);

// Where a result's one reader is a copy of a permutation of it, lays the result out as the copy is, and makes
// the copy optional. Binding then drops it.
void absorb_permutations(Recording& recording, const ViewRules& views);

}  // namespace tops::graph
