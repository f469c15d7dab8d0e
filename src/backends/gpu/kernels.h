// The kernels that every GPU backend registers.
#pragma once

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

void add_all(KernelList& kernels);

}  // namespace tops::gpu
