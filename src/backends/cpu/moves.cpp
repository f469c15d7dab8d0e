#include "backends/cpu/moves.h"

#include <cstdlib>

#ifndef TOPS_NEON
#include <cpuid.h>
#endif

namespace tops::cpu {
namespace {

bool is_intel() {
#ifdef TOPS_NEON
  return false;
#else
  unsigned vendor = 0;
  unsigned other = 0;
  __get_cpuid(0, &other, &vendor, &other, &other);
  return vendor == signature_INTEL_ebx;
#endif
}

}  // namespace

bool uses_streaming() {
  static const bool uses = [] {
    const char* asked = std::getenv("TENSOROPS_STREAMING");
    return asked != nullptr && *asked != '\0' ? std::strcmp(asked, "0") != 0 : !is_intel();
  }();
  return uses;
}

}  // namespace tops::cpu
