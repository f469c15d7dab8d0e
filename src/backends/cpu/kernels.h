// The CPU backend's kernel families. Every file of this folder is compiled once for each tier.
#pragma once

#include <span>

#include "backends/common/kernel.h"

namespace tops::cpu {

std::span<const tops_kernel> cast_kernels();
std::span<const tops_kernel> elementwise_kernels();
std::span<const tops_kernel> sum_kernels();
std::span<const tops_kernel> distance_kernels();
std::span<const tops_kernel> rotate_half_kernels();
std::span<const tops_kernel> rope_kernels();
std::span<const tops_kernel> all_pairs_kernels();

}  // namespace tops::cpu
