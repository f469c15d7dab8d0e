// The backward passes of cdist and of the searches.
#pragma once

#include "backends/gpu/gemm/gemm.h"

namespace tops::gpu {

// The gradient of x, given that of the whole matrix of pairs.
void write_matrix_gradient(Call call, const PairProblem& problem, const View& weights, const View& gradient);

// Pairs that a search found. With no `i`, each row of x has `per_row` of them in turn.
struct Links {
  const tops_operand* i;
  const tops_operand& j;
  const tops_operand& weights;
  int64_t per_row;
};

// Writes the call's input gradients. In a self-join, both ends of a link add to the first.
void write_link_gradients(Call call, const PairProblem& problem, const Links& links);

}  // namespace tops::gpu
