// The entry point of one CPU tier. CMake gives its name, its priority and the name of this function.
#include <vector>

#include "backends/cpu/fusion/fused_kernel.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace tops::cpu {
namespace {

struct Tier {
  std::vector<tops_kernel> kernels;
  tops_backend_def backend{};
  tops_plugin plugin{};

  Tier() {
    for (const auto family :
         {cast_kernels,      elementwise_kernels, maths_kernels,       reduction_kernels, statistic_kernels,
          scan_kernels,      sort_kernels,        take_kernels,        scatter_kernels,   count_kernels,
          generate_kernels,  distance_kernels,    rotate_half_kernels, rope_kernels,      normalise_kernels,
          optimiser_kernels, attention_kernels,   conv_kernels,        pool_kernels,      all_pairs_kernels,
          chain_kernels}) {
      kernels.insert(kernels.end(), family().begin(), family().end());
    }
    backend = {sizeof(backend),
               TOPS_TIER_PRIORITY,
               TOPS_TIER_NAME,
               "cpu",
               kernels.data(),
               static_cast<int32_t>(kernels.size()),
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
