#include "platform/cpu_tiers.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/names.h"
#include "platform/cpu_features.h"

namespace tops {
namespace {

struct Tier {
  const char* name;
  const char* (*lack)();  // what this machine lacks for it, or null
};

const char* lacks_nothing() { return nullptr; }

#ifdef __x86_64__

const char* lack_for_avx2() {
  if (!cpu_features().avx2) return "this processor lacks one of AVX2, FMA, F16C, BMI1, BMI2 and POPCNT";
  return cpu_features().os_saves_avx ? nullptr : "the operating system does not save AVX registers";
}

const char* lack_for_avx512() {
  if (const char* lack = lack_for_avx2()) return lack;
  if (!cpu_features().avx512) return "this processor lacks one of AVX-512 F, CD, BW, DQ and VL";
  return cpu_features().os_saves_avx512 ? nullptr : "the operating system does not save AVX-512 registers";
}

// Lowest first. The first is inside the core; the others are modules named cpu-<tier>.so.
constexpr std::array<Tier, 3> kTiers = {
    {{"sse2", lacks_nothing}, {"avx2", lack_for_avx2}, {"avx512", lack_for_avx512}}};

#else

constexpr std::array<Tier, 1> kTiers = {{{"neon", lacks_nothing}}};

#endif

}  // namespace

TierPolicy::TierPolicy(std::string_view setting) : highest_(kTiers.size() - 1) {
  if (setting.empty()) return;
  Names known;
  for (const Tier& tier : kTiers) known.emplace_back(tier.name);
  const auto index = static_cast<size_t>(std::ranges::find(known, setting) - known.begin());
  if (index == known.size()) {
    complaint_ = "ignored: " + unknown_name("tier", setting, known);
  } else if (const char* lack = kTiers[index].lack()) {
    complaint_ = concat("ignored: ", setting, " cannot run, as ", lack);
  } else {
    highest_ = index;
  }
}

std::string TierPolicy::objection(std::string_view file_name) const {
  for (size_t i = 0; i < kTiers.size(); ++i) {
    if (file_name != concat("cpu-", kTiers[i].name, ".so")) continue;
    if (const char* lack = kTiers[i].lack()) return lack;
    if (i > highest_) return concat("TENSOROPS_CPU limits the tier to ", kTiers[highest_].name);
  }
  return "";
}

}  // namespace tops
