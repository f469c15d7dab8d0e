// This folder launches the GEMM kernel, which evaluates a metric for every row of x against every row of y.
// With the dot product as the metric, that is x times the transpose of y.
//
//   matrix.h, batched.h   operands seen as matrices, and as batches of them
//   metric.h              a metric's name in kernel source, and its traits
//   matmul.cpp            the matmul op
//   grouped.cpp           the grouped_matmul op
//
// A caller describes a GemmProblem and then launches it, as matmul does:
//
//   const BatchedMatrices matrices(product);
//   const GemmProblem problem(matrices.x, matrices.y, Metric::dot(summing_type(call)),
//                             matrices.batches.count());
//   batched_gemm(call, problem, matrices.out, matrices.batches);
#pragma once

#include "backends/gpu/gemm/matrix.h"
#include "backends/gpu/gemm/metric.h"

namespace tops::gpu {

// Up to this many rows of x get tiles of their own.
inline constexpr int64_t kFewRows = 8;

struct GemmProblem {
  // `x` and `y` are matrices.
  GemmProblem(Call call, const View& x_rows, const View& y_rows);
  // They are the first of `batch_count` pairs of matrices.
  GemmProblem(const View& x_rows, const View& y_rows, const Metric& its_metric, int64_t batch_count);

  int64_t width() const { return x.shape[1]; }
  // "metric, working type, x's port, y's port"
  std::string names(bool may_pack = true) const;
  PairArgs args() const;
  // `others`, with the buffers of x and y.
  BufferList buffers(BufferList others = {}) const;

  GemmProblem swapped() const;
  GemmProblem with_x(const View& rows) const;
  GemmProblem with_y(const View& rows) const;

  View x;
  View y;
  tops_dtype result_type;
  Metric metric;
  // Whether the whole problem repays kernels for its very types and strides. Its parts keep the answer.
  bool specialised;
};

// The tiles for `count` problems of this size, for another kernel on the same main loop.
struct GemmTiles {
  std::string arguments;  // PairwiseGemm's, but for the epilogue
  int64_t rows;
  int64_t columns;
  int threads;
};
GemmTiles tiles_for(Call call, const GemmProblem& problem, int64_t count, bool may_pack);

// Hands every pair to an epilogue of kernels/gemm/gemm.h or kernels/distance/search.h. Fills in `args.pairs`.
void pairwise_gemm(Call call, const GemmProblem& problem, const std::string& epilogue, GemmArgs args,
                   const BufferList& buffers);

// Writes the matrix of all pairs for each step of `batches`, whose operands are x, y and `out`.
void batched_gemm(Call call, const GemmProblem& problem, const View& out, const LoopNest& batches);

}  // namespace tops::gpu
