// The GEMM kernel for a problem's metric.
#pragma once

#include "backends/cpu/distance/problem.h"
#include "backends/cpu/gemm/kernel.h"

namespace tops::cpu::distance {

template <class T> using KernelMaker = gemm::PairKernel<T>* (*)(const Problem&, Scratch&);

// T is the problem's compute type. The problem must outlive the kernel.
template <class T> gemm::PairKernel<T>* make_metric_kernel(const Problem& problem, Scratch& scratch);

}  // namespace tops::cpu::distance
