// The entry point. It touches nothing of NVIDIA's, so it succeeds on any machine.
#include "backends/gpu/plugin.h"

#include "backends/cuda/driver.h"
#include "backends/cuda/vendor.h"

void tops::gpu::check_type(tops_dtype /*dtype*/) {}  // it has them all

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  using namespace tops::cuda;
  return tops::gpu::open_plugin(
      host, make_driver(host), plugin,
      {{"cublaslt", cublaslt_kernels()}, {"cudnn", cudnn_kernels()}, {"cusolver", cusolver_kernels()}});
}
