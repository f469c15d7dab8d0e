// The interface between drivers and kernels. It hides the fold, so each driver is compiled once for all
// metrics.
#pragma once

#include "backends/cpu/gemm/problem.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu::gemm {

template <class T> class Epilogue;

// A band is the range of rows of x that one task covers. Kernels may keep data for each row of a band.
inline constexpr int64_t kMaxBandRows = 2048;

// Up to this many rows of x, packing y costs more than the micro-kernel saves.
inline constexpr int64_t kFewRows = 4;

// Computes blocks of the output. A kernel belongs to one worker and lives in its scratch memory, and its
// problem must outlive it. A pair's value has the same bits however it is asked for.
template <class T> class BlockKernel {
 public:
  // The largest block.
  virtual BlockShape block_shape() const = 0;

  // The rows of x that the next blocks will come from.
  virtual void set_band(Range /*band*/) {}

  // Writes a matrix whose rows are `stride` apart. Consecutive calls with the same `y` share the work of
  // packing it.
  virtual void compute_block(Range x, Range y, T* values, int64_t stride) = 0;

  // The same, with the stages of an epilogue for those columns of the output. False if it does not do that.
  virtual bool compute_finished(Range /*x*/, Range /*y*/, const Epilogue<T>& /*epilogue*/, Range /*columns*/,
                                T* /*values*/, int64_t /*stride*/) {
    return false;
  }

 protected:
  ~BlockKernel() = default;
};

// Also computes single elements of the output, which searches need.
template <class T> class PairKernel : public BlockKernel<T> {
 public:
  // Row i[n] of x against row j[n] of y.
  virtual void compute_pairs(const int64_t* i, const int64_t* j, int64_t count, T* values) = 0;

 protected:
  ~PairKernel() = default;
};

}  // namespace tops::cpu::gemm
