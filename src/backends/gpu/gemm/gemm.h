// Two sets of rows with a metric between them, and the launch that scores all their pairs.
#pragma once

#include "backends/gpu/gemm/matrix.h"
#include "backends/gpu/gemm/metric.h"

namespace tops::gpu {

// Up to this many rows of x get tiles of their own.
inline constexpr int64_t kFewRows = 8;

struct PairProblem {
  // `x` and `y` are matrices.
  PairProblem(Call call, const View& x_rows, const View& y_rows);
  // They are the first of `stacked` pairs of matrices.
  PairProblem(const View& x_rows, const View& y_rows, const Metric& its_metric, int64_t stacked);

  int64_t width() const { return x.shape[1]; }
  // "metric, working type, x's port, y's port"
  std::string names(bool may_pack = true) const;
  PairArgs args() const;
  // `others`, with the buffers of x and y.
  BufferList buffers(BufferList others = {}) const;

  PairProblem swapped() const;
  PairProblem with_x(const View& rows) const;
  PairProblem with_y(const View& rows) const;

  View x;
  View y;
  tops_dtype result_type;
  Metric metric;
  // Whether the whole problem repays kernels for its very types and strides. Its parts keep the answer.
  bool specialised;
};

// Hands every pair to a sink of kernels/pairs.h or kernels/search.h. Fills in `args.pairs`.
void score_pairs(Call call, const PairProblem& problem, const std::string& sink, TileArgs args,
                 const BufferList& buffers);

// Writes the matrix of all pairs for each step of `batches`, whose operands are x, y and `out`.
void write_stacked_pairs(Call call, const PairProblem& problem, const View& out, const LoopNest& batches);

}  // namespace tops::gpu
