// This folder launches the distance ops, on the kernels of reduce/ and gemm/. This header declares the
// backward passes of cdist and of the searches.
//
//   distance.cpp   the distance between matching slices, as a reduction
//   cdist.cpp      the matrix of all distances, as a GEMM
//   searches.cpp   knn and radius_search, as GEMMs whose epilogues list the pairs that matter
//
// cdist writes the gradient of x like this. For that of y, it swaps the problem and transposes the weights.
//
//   write_matrix_gradient(call, problem, View(*call.output_grad()), View(*call.input_grad(0)), Batches{});
#pragma once

#include "backends/gpu/gemm/gemm.h"

namespace tops::gpu {

// How many problems there are, and the stride of each operand from one to the next.
struct Batches {
  int64_t count = 1;
  int64_t x = 0;
  int64_t y = 0;
  int64_t weights = 0;
  int64_t gradient = 0;
};

// The gradient of x, given that of the whole matrix of pairs. The matrices are the first of their batches.
void write_matrix_gradient(Call call, const GemmProblem& problem, const View& weights, const View& gradient,
                           const Batches& batches);

// Pairs that a search found. With no `i`, each row of x has `per_row` of them in turn.
struct Edges {
  const tops_operand* i;
  const tops_operand& j;
  const tops_operand& weights;
  int64_t per_row;
  bool has_gaps = false;  // whether a j of -1 stands for no pair
};

// Writes the call's input gradients. In a self-join, both ends of an edge add to the first.
void write_edge_gradients(Call call, const GemmProblem& problem, const Edges& edges);

}  // namespace tops::gpu
