// GEMV: the dot products of a few rows of x with a transposed y, as in a vector times a row-major matrix.
#pragma once

#include "backends/cpu/gemm/kernel.h"

namespace tops::cpu::gemm {

template <class T> using GemvMaker = BlockKernel<T>* (*)(const Problem&, Scratch&);

// Null unless y is transposed, and of floats that compute in T.
template <class T> GemvMaker<T> find_gemv(const Problem& problem);

}  // namespace tops::cpu::gemm
