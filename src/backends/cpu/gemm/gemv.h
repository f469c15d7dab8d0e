// Dot products of a few rows of x with rows of y that lie side by side, as in a vector times a row-major
// matrix.
#pragma once

#include "backends/cpu/gemm/kernel.h"

namespace tops::cpu::pairs {

// Null unless y is such, and of floats that compute in T.
template <class T> BlockScorerMaker<T> turned_scorer(const Problem& problem);

}  // namespace tops::cpu::pairs
