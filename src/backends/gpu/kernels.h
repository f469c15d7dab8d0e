// The kernels that every GPU backend registers.
#pragma once

#include <span>

#include "backends/common/kernel.h"
#include "backends/gpu/device.h"

namespace tops::gpu {

void check_types(Call call);

template <void (*Pass)(Call)> void checked(Call call) {
  check_types(call);
  Pass(call);
}

template <void (*... Passes)(Call)> constexpr tops_kernel gpu_kernel(const char* op) {
  return kernel<checked<Passes>...>(op);
}

std::span<const tops_kernel> elementwise_kernels();
std::span<const tops_kernel> chain_kernels();
std::span<const tops_kernel> rotary_kernels();
std::span<const tops_kernel> reduction_kernels();
std::span<const tops_kernel> scan_kernels();
std::span<const tops_kernel> sort_kernels();
std::span<const tops_kernel> indexing_kernels();
std::span<const tops_kernel> count_kernels();
std::span<const tops_kernel> generate_kernels();
std::span<const tops_kernel> distance_kernels();
std::span<const tops_kernel> cdist_kernels();
std::span<const tops_kernel> search_kernels();
std::span<const tops_kernel> matmul_kernels();
std::span<const tops_kernel> normalise_kernels();
std::span<const tops_kernel> attention_kernels();
std::span<const tops_kernel> conv_kernels();
std::span<const tops_kernel> resample_kernels();
std::span<const tops_kernel> cross_entropy_kernels();
std::span<const tops_kernel> optimiser_kernels();

}  // namespace tops::gpu
