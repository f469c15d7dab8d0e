// The entry point. It touches nothing of Apple's, so it succeeds on any machine.
#include "backends/gpu/plugin.h"

#include "backends/metal/driver.h"

void tops::gpu::check_type(tops_dtype dtype) {
  if (dtype != TOPS_FLOAT64) return;
  fail(TOPS_ERROR_UNSUPPORTED, "Metal has no float64; use float32 operands and results, or the CPU");
}

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  return tops::gpu::open_plugin(host, tops::metal::make_driver(host), plugin);
}
