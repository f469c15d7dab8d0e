// The entry point. It touches nothing of NVIDIA's, so it succeeds on any machine.
#include "backends/cuda/driver.h"
#include "backends/gpu/kernels.h"

namespace tops::cuda {
namespace {

struct Plugin {
  explicit Plugin(const tops_host* host) : driver(make_driver(host)) {}

  // Below the CPU tiers, so that the first backend listed is one that every machine can run.
  static constexpr int32_t kPriority = 5;

  std::vector<tops_kernel> kernels = gpu::all_kernels();
  tops_driver driver;
  tops_backend_def backend = {sizeof(backend), kPriority,      "cuda",
                              "cuda",          kernels.data(), static_cast<int32_t>(kernels.size())};
  tops_plugin plugin = {sizeof(plugin), TOPS_ABI_VERSION, "cuda", nullptr, &backend, &driver, 0, 1, 1};
};

}  // namespace
}  // namespace tops::cuda

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  return tops::guard(host->error, [=] {
    // Never destroyed: other threads may still be calling while the process exits.
    static const auto* const made = new tops::cuda::Plugin(host);
    *plugin = &made->plugin;
  });
}
