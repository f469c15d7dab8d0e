#include "backends/cpu/simd/bytes.h"

#include <atomic>
#include <cstdlib>

#include "platform/cpu_features.h"

namespace tops::cpu {

bool uses_streaming() {
  // Not a guarded static, whose guard a forked child could inherit held.
  static constinit std::atomic<int> uses{-1};
  if (uses.load(std::memory_order_relaxed) < 0) {
    const char* setting = std::getenv("TENSOROPS_STREAMING");
    const bool streams = setting != nullptr && *setting != '\0' ? std::strcmp(setting, "0") != 0
                                                                : !cpu_features().is_skylake_server;
    uses = streams ? 1 : 0;
  }
  return uses.load(std::memory_order_relaxed) != 0;
}

}  // namespace tops::cpu
