// The CPU backend's kernel families. Every file of this folder is compiled once for each tier.
#pragma once

#include <span>

#include "backends/common/kernel.h"

namespace tops::cpu {

std::span<const tops_kernel> cast_kernels();
std::span<const tops_kernel> elementwise_kernels();
std::span<const tops_kernel> maths_kernels();
std::span<const tops_kernel> reduction_kernels();
std::span<const tops_kernel> statistic_kernels();
std::span<const tops_kernel> scan_kernels();
std::span<const tops_kernel> sort_kernels();
std::span<const tops_kernel> take_kernels();
std::span<const tops_kernel> scatter_kernels();
std::span<const tops_kernel> count_kernels();
std::span<const tops_kernel> generate_kernels();
std::span<const tops_kernel> distance_kernels();
std::span<const tops_kernel> rotate_half_kernels();
std::span<const tops_kernel> rope_kernels();
std::span<const tops_kernel> normalise_kernels();
std::span<const tops_kernel> optimiser_kernels();
std::span<const tops_kernel> attention_kernels();
std::span<const tops_kernel> conv_kernels();
std::span<const tops_kernel> pool_kernels();
std::span<const tops_kernel> all_pairs_kernels();

}  // namespace tops::cpu
