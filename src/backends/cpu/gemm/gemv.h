// GEMV: the dot products of a few rows of x with a y whose neighbouring rows are neighbours in memory. Such a
// y is transposed, as in a vector times a row-major matrix, or prepacked.
#pragma once

#include "backends/cpu/gemm/kernel.h"

namespace tops::cpu::gemm {

template <class T> using GemvMaker = BlockKernel<T>* (*)(const Problem&, Scratch&);

// Null unless y is transposed, and of floats that compute in T.
template <class T> GemvMaker<T> find_gemv(const Problem& problem);

// The kernel for a problem that has a prepacked y.
template <class T> BlockKernel<T>* make_prepacked_gemv(const Problem& problem, Scratch& scratch);

}  // namespace tops::cpu::gemm
