// The CPU backend's kernel families. Every file of this folder is compiled once for each tier.
#pragma once

#include <span>

#include "base/call.h"

namespace tops::cpu {

template <void (*Forward)(Call)> constexpr tops_kernel kernel(const char* op) {
  return {sizeof(tops_kernel), op, entry<Forward>, nullptr, nullptr};
}
template <void (*Forward)(Call), void (*Backward)(Call)> constexpr tops_kernel kernel(const char* op) {
  return {sizeof(tops_kernel), op, entry<Forward>, entry<Backward>, nullptr};
}

std::span<const tops_kernel> cast_kernels();
std::span<const tops_kernel> elementwise_kernels();
std::span<const tops_kernel> sum_kernels();
std::span<const tops_kernel> distance_kernels();
std::span<const tops_kernel> rotate_half_kernels();
std::span<const tops_kernel> rope_kernels();
std::span<const tops_kernel> all_pairs_kernels();

}  // namespace tops::cpu
