// graph/autodiff is reverse-mode differentiation of a recording. It works from what each op's schema says of
// its backward command, so a plugin's op takes part like any other. A leaf is a value by which the result is
// differentiated.
//
//   gradients.h     This file: walks the nodes backwards, and appends the commands for the gradients
//   dependence.h    Activity analysis: which nodes and values lie between the leaves and the result
//   history.h       Which node produced each value and which wrote to each buffer, kept from pass to pass
//   checkpoints.h   Repeats the commands of a checkpoint
//   second_order.h  The gradients of a backward command, built from other ops
//   curvature.h     The second derivatives of the elementwise ops and the reductions
//   terms.h         Records the arithmetic of those two
//
// To differentiate `loss` by `weight`, both Ids of the recording:
//
//   const Id by[] = {weight};
//   History history(recording);
//   history.update(by);
//   const Id gradient = record_gradients(recording, history, {}, loss, kNoId, by, 0)[0];
#pragma once

#include "graph/autodiff/checkpoints.h"

namespace tops::graph {

// Appends the backward pass from `result`, and returns a new value for the gradient by each of `by`. The
// history must be up to date for `by`. `seed` is the gradient of `result`, or kNoId for ones. An appended
// command has the number of the forward command that it serves, or `number` if there is none.
std::vector<Id> record_gradients(Recording& recording, const History& history,
                                 std::span<const Checkpoint> checkpoints, Id result, Id seed,
                                 std::span<const Id> by, int64_t number);

}  // namespace tops::graph
