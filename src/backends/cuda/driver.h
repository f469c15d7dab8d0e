// The core's view of CUDA's memory, streams and events.
#pragma once

#include <tensorops/plugin.h>

namespace tops::cuda {

tops_driver make_driver(const tops_host* host);

}  // namespace tops::cuda
