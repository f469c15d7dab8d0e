// A GPU plugin is a driver with the common kernels.
#pragma once

#include "backends/gpu/device.h"

namespace tops::gpu {

// The plugin and its backend are named after the driver's device type.
tops_error* open_plugin(const tops_host* host, const tops_driver& driver, const tops_plugin** plugin);

}  // namespace tops::gpu
