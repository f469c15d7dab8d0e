#include "platform/cpu_features.h"

#include <atomic>
#include <cstdint>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#ifdef __linux__
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace tops {
namespace {

#ifdef __x86_64__

struct Leaf {
  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
};

// All zeros if the processor has no such leaf.
Leaf cpuid(uint32_t number, uint32_t subleaf = 0) {
  Leaf leaf;
  __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

uint32_t read_xcr0() {
  uint32_t low = 0;
  uint32_t high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

constexpr bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

CpuFeatures read_features() {
  constexpr uint32_t kXmmAndYmm = 0x6;
  constexpr uint32_t kMasksAndZmm = 0xe0;
  constexpr uint32_t kFamilyAndModel = 0xf0ff0;
  constexpr uint32_t kFamily6Model55 = 0x50650;
  constexpr uint32_t kExtendedFamily = 0xff00000;
  constexpr uint32_t kFamily19 = 0xa00000;
  // GCC and Clang name these differently.
  constexpr uint32_t kAmxBf16 = 1U << 22;
  constexpr uint32_t kAmxTile = 1U << 24;
  constexpr uint32_t kAmxInt8 = 1U << 25;
  const Leaf basic = cpuid(1);
  const Leaf extended = cpuid(7);
  const Leaf further = extended.eax >= 1 ? cpuid(7, 1) : Leaf();
  const uint32_t saved = has_all(basic.ecx, bit_OSXSAVE) ? read_xcr0() : 0;
  return {
      .avx2 = has_all(basic.ecx, bit_AVX | bit_FMA | bit_F16C | bit_POPCNT) &&
              has_all(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2),
      .avx512 =
          has_all(extended.ebx, bit_AVX512F | bit_AVX512CD | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL),
      .avx512_vnni = has_all(extended.ecx, bit_AVX512VNNI),
      .avx512_bf16 = has_all(further.eax, bit_AVX512BF16),
      .avx512_vpopcntdq = has_all(extended.ecx, bit_AVX512VPOPCNTDQ),
      .avx_vnni = has_all(further.eax, bit_AVXVNNI),
      .amx_int8 = has_all(extended.edx, kAmxTile | kAmxInt8),
      .amx_bf16 = has_all(extended.edx, kAmxTile | kAmxBf16),
      .os_saves_avx = has_all(saved, kXmmAndYmm),
      .os_saves_avx512 = has_all(saved, kMasksAndZmm),
      .is_skylake_server =
          cpuid(0).ebx == signature_INTEL_ebx && (basic.eax & kFamilyAndModel) == kFamily6Model55,
      .is_zen3_or_later = cpuid(0).ebx == signature_AMD_ebx && (basic.eax & kExtendedFamily) >= kFamily19,
      .arm_dotprod = false,
      .arm_bf16 = false,
  };
}

#elif defined(__APPLE__)

bool has(const char* name) {
  int value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
}

CpuFeatures read_features() {
  CpuFeatures features = {};
  features.arm_dotprod = has("hw.optional.arm.FEAT_DotProd");
  features.arm_bf16 = has("hw.optional.arm.FEAT_BF16");
  return features;
}

#else

CpuFeatures read_features() {
  CpuFeatures features = {};
  features.arm_dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  features.arm_bf16 = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  return features;
}

#endif

}  // namespace

CpuFeatures cpu_features() noexcept {
  // Not a guarded static, whose guard a forked child could inherit held.
  static constinit std::atomic<CpuFeatures> features{};
  static constinit std::atomic<bool> are_known{false};
  if (!are_known.load(std::memory_order_acquire)) {
    features.store(read_features(), std::memory_order_relaxed);
    are_known.store(true, std::memory_order_release);
  }
  return features.load(std::memory_order_relaxed);
}

bool request_amx() noexcept {
#if defined(__x86_64__) && defined(__linux__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace tops
