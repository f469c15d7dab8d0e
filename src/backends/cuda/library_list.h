// What `tensorops info` says of NVIDIA's libraries.
#pragma once

#include <tensorops/tensorops.h>

namespace tops::cuda {

// As tops_driver.library_at.
const tops_library_info* library_at(int32_t index) noexcept;

}  // namespace tops::cuda
