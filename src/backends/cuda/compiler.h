// Turns a kernel's variant into a function of the current context.
#pragma once

#include <string_view>

#include "backends/cuda/libraries.h"

namespace tops::cuda {

// `architecture` is ten times the compute capability. The function stays loaded for good.
CUfunction build_kernel(std::string_view variant, int architecture);

}  // namespace tops::cuda
