// Devices by name.
#pragma once

#include <string_view>

#include "core/device.h"

namespace tops {

// "cpu", "cuda", "cuda:1" or "tensorops::cuda:1".
const tops_device& find_device(std::string_view name);

}  // namespace tops
