// Kernels for the metrics that are computed on integers, exactly.
#pragma once

#include "backends/cpu/distance/metric_kernels.h"

namespace tops::cpu::distance {

// Whether the metric comes from integer dot products of 8-bit rows.
bool has_integer_products(const Problem& problem);

// For any metric but dot. Null if the rows are to be read as floats.
template <class T> KernelMaker<T> find_integer_kernel(const Problem& problem);

}  // namespace tops::cpu::distance
