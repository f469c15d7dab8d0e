#include "backends/cpu/simd/bytes.h"

#include <atomic>
#include <cstdlib>

#ifndef TOPS_NEON
#include <cpuid.h>
#endif

namespace tops::cpu {
namespace {

// Intel's family 6, model 0x55: Skylake-SP, Cascade Lake and Cooper Lake.
bool is_skylake_server() {
#ifdef TOPS_NEON
  return false;
#else
  unsigned vendor = 0;
  unsigned version = 0;
  unsigned other = 0;
  __get_cpuid(0, &other, &vendor, &other, &other);
  __get_cpuid(1, &version, &other, &other, &other);
  return vendor == signature_INTEL_ebx && (version & 0xf0ff0) == 0x50650;
#endif
}

}  // namespace

bool uses_streaming() {
  // Not a guarded static, whose guard a forked child could inherit held.
  static constinit std::atomic<int> uses{-1};
  if (uses.load(std::memory_order_relaxed) < 0) {
    const char* asked = std::getenv("TENSOROPS_STREAMING");
    const bool streams =
        asked != nullptr && *asked != '\0' ? std::strcmp(asked, "0") != 0 : !is_skylake_server();
    uses = streams ? 1 : 0;
  }
  return uses.load(std::memory_order_relaxed) != 0;
}

}  // namespace tops::cpu
