#include "backends/cpu/narrow/features.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "platform/cpu_features.h"

namespace tops::cpu::narrow {
namespace {

struct Entry {
  Feature feature;
  std::string_view name;
  bool is_default;  // only once its kernels have passed their tests on a processor that has it
  bool (*is_present)();
};

constexpr std::array<Entry, 7> kEntries = {{
    {Feature::AvxVnni, "avx_vnni", true, [] { return cpu_features().avx_vnni; }},
    {Feature::Avx512Vnni, "avx512_vnni", true, [] { return cpu_features().avx512_vnni; }},
    {Feature::Avx512Bf16, "avx512_bf16", true, [] { return cpu_features().avx512_bf16; }},
    {Feature::AmxInt8, "amx_int8", false, [] { return cpu_features().amx_int8 && request_amx(); }},
    {Feature::AmxBf16, "amx_bf16", false, [] { return cpu_features().amx_bf16 && request_amx(); }},
    {Feature::ArmDotprod, "arm_dotprod", false, [] { return cpu_features().arm_dotprod; }},
    {Feature::ArmBf16, "arm_bf16", false, [] { return cpu_features().arm_bf16; }},
}};

constexpr uint32_t bit_of(Feature feature) { return 1U << static_cast<int>(feature); }

bool lists(std::string_view list, std::string_view name) {
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    if (item == name || item == "all") return true;
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return false;
}

uint32_t find_usable() {
  const char* setting = std::getenv("TENSOROPS_CPU_FEATURES");
  uint32_t usable = bit_of(Feature::None);
  for (const Entry& entry : kEntries) {
    const bool is_wanted =
        setting != nullptr && *setting != 0 ? lists(setting, entry.name) : entry.is_default;
    if (is_wanted && entry.is_present()) usable |= bit_of(entry.feature);
  }
  return usable;
}

}  // namespace

bool is_usable(Feature feature) {
  // Not a guarded static, whose guard a forked child could inherit held.
  static constinit std::atomic<uint32_t> usable{0};
  if (usable.load() == 0) usable = find_usable();
  return (usable.load() & bit_of(feature)) != 0;
}

}  // namespace tops::cpu::narrow
