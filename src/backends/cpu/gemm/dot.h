// The kernel of the plain GEMM, x y^T, which serves both matmul and the dot metric.
#pragma once

#include "backends/cpu/gemm/kernel.h"

namespace tops::cpu::gemm {

// Whether the int32_t kernel takes operands and a result of these types.
bool has_wrapping_dot(tops_dtype x, tops_dtype y, tops_dtype result);

// Whether the kernel that sums in `compute` reads Problem::prepacked_y, and is no slower for it.
bool takes_prepacked_y(const Problem& problem, tops_dtype compute);

// T is float or double, in which operands of any type are summed, or int32_t, whose sums wrap. With float,
// two operands of one 8-bit type are summed exactly, as integers, where that is faster.
template <class T> PairKernel<T>* make_dot_kernel(const Problem& problem, Scratch& scratch);

}  // namespace tops::cpu::gemm
