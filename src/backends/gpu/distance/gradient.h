// The backward passes of cdist and of the searches.
#pragma once

#include "backends/gpu/gemm/gemm.h"

namespace tops::gpu {

// The gradient of x, given that of the whole matrix of pairs.
void write_matrix_gradient(Call call, const GemmProblem& problem, const View& weights, const View& gradient);

// Pairs that a search found. With no `i`, each row of x has `per_row` of them in turn.
struct Edges {
  const tops_operand* i;
  const tops_operand& j;
  const tops_operand& weights;
  int64_t per_row;
};

// Writes the call's input gradients. In a self-join, both ends of an edge add to the first.
void write_edge_gradients(Call call, const GemmProblem& problem, const Edges& edges);

}  // namespace tops::gpu
