// This folder launches the distance ops, on the kernels of reduce/ and gemm/. This header declares the
// backward passes of cdist and of the searches.
//
//   distance.cpp   the distance between matching slices, as a reduction
//   cdist.cpp      the matrix of all distances, as a GEMM
//   searches.cpp   knn and radius_search, as GEMMs whose epilogues list the pairs that matter
//
// cdist writes the gradient of x like this. For that of y, it swaps the problem and transposes the weights.
//
//   const View weights(*call.output_grad());
//   MatrixOutput out(call, *gradient, slice_axes(call, *gradient));
//   write_matrix_gradient(call, problem, weights, out.view);
//   out.finish();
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
