// matmul's kernel for floats, from five rows of x up.
#pragma once

#include "backends/cpu/gemm/kernel.h"

namespace tops::cpu::gemm {

// T is float or double, in which operands of any float type are summed.
template <class T> BlockKernel<T>* make_float_gemm(const Problem& problem, Scratch& scratch);

}  // namespace tops::cpu::gemm
