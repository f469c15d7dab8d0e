// The entry point. It touches nothing of NVIDIA's, so it succeeds on any machine.
#include "backends/gpu/plugin.h"

#include "backends/cuda/driver.h"

void tops::gpu::check_type(tops_dtype /*dtype*/) {}  // it has them all

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  return tops::gpu::open_plugin(host, tops::cuda::make_driver(host), plugin);
}
