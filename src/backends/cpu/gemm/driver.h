// A scorer's blocks, written to a matrix of any type and strides.
#pragma once

#include "backends/cpu/gemm/kernel.h"

namespace tops::cpu::pairs {

// The rows of x and of y are each cut into `batches` equal runs, and a run of x meets only its run of y.
struct Target {
  Rows out;  // a row for each of x, and a column for each in a run of y
  int64_t batches = 1;
  const Rows* bias = nullptr;  // of out's shape, and perhaps in its place
};

template <class T>
void write_all_pairs(Call call, const Problem& problem, const BlockScorerMaker<T>& make,
                     const Target& target);

}  // namespace tops::cpu::pairs
