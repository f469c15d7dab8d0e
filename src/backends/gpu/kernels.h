// The kernels that every GPU backend registers.
#pragma once

#include <span>
#include <vector>

#include "backends/common/kernel.h"

namespace tops::gpu {

std::span<const tops_kernel> elementwise_kernels();
std::span<const tops_kernel> rotary_kernels();
std::span<const tops_kernel> reduction_kernels();
std::span<const tops_kernel> cdist_kernels();
std::span<const tops_kernel> search_kernels();

inline std::vector<tops_kernel> all_kernels() {
  std::vector<tops_kernel> all;
  for (const auto family :
       {elementwise_kernels, rotary_kernels, reduction_kernels, cdist_kernels, search_kernels}) {
    all.insert(all.end(), family().begin(), family().end());
  }
  return all;
}

}  // namespace tops::gpu
