// Instructions that multiply the narrow elements within a word and add them up, or count its bits.
#pragma once

#include "backends/cpu/simd/simd.h"
#include "platform/cpu_features.h"

namespace tops::cpu::gemm {

// Whether `add_short_products` does more than an FMA in the same time.
#ifdef TOPS_NEON
inline constexpr bool kHasFastProducts = false;
#else
inline constexpr bool kHasFastProducts = true;
#endif

// Two int16 in each word.
TOPS_INLINE Vec<int32_t> add_short_products(Vec<int32_t> sum, Vec<int32_t> x, Vec<int32_t> y) {
#ifdef TOPS_NEON
  const int16x8_t a = vreinterpretq_s16_s32(x.raw);
  const int16x8_t b = vreinterpretq_s16_s32(y.raw);
  const int32x4_t result =
      vaddq_s32(sum.raw, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
#else
#if defined(TOPS_AVX512)
  auto result = _mm512_add_epi32(sum.raw, _mm512_madd_epi16(x.raw, y.raw));
#elif defined(TOPS_AVX2)
  auto result = _mm256_add_epi32(sum.raw, _mm256_madd_epi16(x.raw, y.raw));
#else
  auto result = _mm_add_epi32(sum.raw, _mm_madd_epi16(x.raw, y.raw));
#endif
  // Without this GCC does all of a tile's products before any of its sums, and runs out of registers.
  asm("" : "+v"(result));
#endif
  return Vec<int32_t>::Batch(result);
}

#ifdef TOPS_AVX512

// Not every processor of the tier has these, so ask cpu_features() first. They change speed, never a result.
// These are in assembly since an intrinsic could only be inlined into kernels that all carry its target
// attribute, which a template cannot have for some arguments alone.

// Four bytes in each word.
TOPS_INLINE Vec<int32_t> add_byte_products(Vec<int32_t> sum, Vec<int32_t> unsigned_bytes,
                                           Vec<int32_t> signed_bytes) {
  __m512i result = sum.raw;
  asm("vpdpbusd %2, %1, %0" : "+v"(result) : "v"(unsigned_bytes.raw.data), "v"(signed_bytes.raw.data));
  return Vec<int32_t>::Batch(result);
}

// Two bfloat16 in each word: an FMA of the high ones, then one of the low, with subnormals taken as zero.
TOPS_INLINE Vec<float> add_bfloat_products(Vec<float> sum, Vec<float> x, Vec<float> y) {
  __m512 result = sum.raw;
  asm("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(x.raw.data), "v"(y.raw.data));
  return Vec<float>::Batch(result);
}

TOPS_INLINE Vec<uint64_t> native_popcount(Vec<uint64_t> x) {
  __m512i result;
  asm("vpopcntq %1, %0" : "=v"(result) : "v"(x.raw.data));
  return Vec<uint64_t>::Batch(result);
}

#endif

}  // namespace tops::cpu::gemm
