// This folder holds the distances and the searches. All but `distance` are the GEMM of gemm/, with a metric
// as its fold. docs/internals/distances.md describes the methods.
//
//   rowwise.cpp               the op `distance`, between matching slices, which is a reduction
//   problem.h                 the rows and the metric of a call
//   metric_fold.h             a metric's formula as a GEMM fold
//   metric_epilogue.h         its epilogue, with the rescaling of pairs that overflow or underflow
//   metric_kernels.h          the choice of kernel for a problem; integer_kernels.h has the exact ones
//   cdist.cpp                 all pairs
//   lane_batch.h, lane_fold.h all pairs of many small matrices, with a matrix in each lane
//   scanner.h                 finds the pairs within a limit, for both searches
//   filter.h, quantiser.h     a quantised filter that spares the scanner most pairs
//   filter_products.h         its integer products; quantised_base.h keeps a constant base quantised
//   knn.cpp, knn_select.cpp   knn by heaps, and by radix select
//   row_mask.h                the rows that knn may find
//   radius_search.cpp         all pairs within a radius
//   backward.cpp, gradient.h  the gradients of cdist and the searches; lane_gradient.h for narrow rows
//   pairwise.cpp              registers the functions below
//
// To compute the distances of three chosen pairs, row i[n] of x with row j[n] of y, in a float32 problem:
//
//   const Problem problem = Problem::of_cdist(call);
//   Scratch scratch(call);
//   make_metric_kernel<float>(problem, scratch)->compute_pairs(i, j, 3, values);
#pragma once

#include "base/call.h"

namespace tops::cpu::distance {

void cdist_forward(Call call);
void cdist_backward(Call call);
void knn_forward(Call call);
void knn_backward(Call call);
void radius_search_forward(Call call);
void radius_search_backward(Call call);

}  // namespace tops::cpu::distance
