// A GPU plugin is a driver with the common kernels.
#pragma once

#include <initializer_list>
#include <span>

#include "backends/gpu/device.h"

namespace tops::gpu {

// The plugin and its backend are named after the driver's device type. Each of `vendors` is one more backend,
// which is asked before that one.
struct Vendor {
  const char* name;
  std::span<const tops_kernel> kernels;
};
tops_error* open_plugin(const tops_host* host, const tops_driver& driver, const tops_plugin** plugin,
                        std::initializer_list<Vendor> vendors = {});

}  // namespace tops::gpu
