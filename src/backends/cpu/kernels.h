// The CPU backend's kernel families. Every file of this folder is compiled once for each tier.
#pragma once

#include <tensorops/plugin.h>

#include <span>

namespace tops::cpu {

std::span<const tops_kernel> cast_kernels();
std::span<const tops_kernel> elementwise_kernels();
std::span<const tops_kernel> reduction_kernels();
std::span<const tops_kernel> rotary_kernels();
std::span<const tops_kernel> all_pairs_kernels();

}  // namespace tops::cpu
