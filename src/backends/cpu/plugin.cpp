// The entry point of one CPU tier. CMake gives its name, its priority and the name of this function.
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace tops::cpu {
namespace {

struct Tier {
  KernelList kernels;
  tops_backend_def backend{};
  tops_plugin plugin{};

  Tier() {
    add_all(kernels);
    backend = {sizeof(backend),
               TOPS_TIER_PRIORITY,
               TOPS_TIER_NAME,
               "cpu",
               kernels.all().data(),
               static_cast<int32_t>(kernels.all().size()),
               0};
    plugin = {sizeof(plugin),
              TOPS_ABI_VERSION,
              TOPS_BUILT_IN "cpu-" TOPS_TIER_NAME,
              nullptr,
              &backend,
              nullptr,
              0,
              1,
              0};
  }
};

}  // namespace
}  // namespace tops::cpu

extern "C" tops_error* TOPS_TIER_OPEN(const tops_host* host, const tops_plugin** plugin) {
  return tops::guard(host->error, [plugin] {
    // Never destroyed: other threads may still be calling while the process exits.
    static const auto* const tier = new tops::cpu::Tier();
    *plugin = &tier->plugin;
  });
}
