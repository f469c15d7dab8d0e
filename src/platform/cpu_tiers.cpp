#include "platform/cpu_tiers.h"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/error.h"
#include "base/names.h"

namespace tops {
namespace {

struct Tier {
  const char* name;
  const char* (*lack)();  // what this machine lacks for it, or null
};

const char* lacks_nothing() { return nullptr; }

#ifdef __x86_64__

struct Features {
  uint32_t basic = 0;     // leaf 1, ECX
  uint32_t extended = 0;  // leaf 7, EBX
  uint32_t saved = 0;     // XCR0: the registers that the operating system saves
};

Features read_features() {
  Features features;
  uint32_t a = 0;
  uint32_t other = 0;
  uint32_t d = 0;
  __get_cpuid(1, &a, &other, &features.basic, &d);
  __get_cpuid_count(7, 0, &a, &features.extended, &other, &d);
  if ((features.basic & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(features.saved), "=d"(d) : "c"(0));
  return features;
}

constexpr bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

const char* lack_for_avx2() {
  constexpr uint32_t kXmmAndYmm = 0x6;
  const Features features = read_features();
  if (!has_all(features.basic, bit_AVX | bit_FMA | bit_F16C | bit_POPCNT) ||
      !has_all(features.extended, bit_AVX2 | bit_BMI | bit_BMI2)) {
    return "this processor lacks one of AVX2, FMA, F16C, BMI1, BMI2 and POPCNT";
  }
  return has_all(features.saved, kXmmAndYmm) ? nullptr : "the operating system does not save AVX registers";
}

const char* lack_for_avx512() {
  constexpr uint32_t kMasksAndZmm = 0xe0;
  if (const char* lack = lack_for_avx2()) return lack;
  const Features features = read_features();
  if (!has_all(features.extended, bit_AVX512F | bit_AVX512CD | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
    return "this processor lacks one of AVX-512 F, CD, BW, DQ and VL";
  }
  return has_all(features.saved, kMasksAndZmm) ? nullptr
                                               : "the operating system does not save AVX-512 registers";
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
