// Reverse-mode differentiation, from what each op's schema says of its backward command.
#pragma once

#include "graph/autodiff/history.h"

namespace tops::graph {

// Appends the backward pass from `result`, and returns a new made value for the gradient by each of `by`.
// The history must be up to date for `by`. `seed` may be kNoId, for ones. Commands that serve no earlier one
// get `number`.
std::vector<Id> record_gradients(Recording& recording, const History& history, Id result, Id seed,
                                 std::span<const Id> by, int64_t number);

}  // namespace tops::graph
