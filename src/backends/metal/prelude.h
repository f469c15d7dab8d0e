// What the kernels of backends/gpu need of the Metal Shading Language, which is compiled before them.
#pragma once

#include <metal_stdlib>

// As on the CPU, the formulas say where they want an FMA. Metal fuses even with fast maths off. It has two
// spellings for this, and an older compiler may know only C's.
#pragma METAL fp contract(off)
#pragma STDC FP_CONTRACT OFF

#define TOPS_GLOBAL device
#define TOPS_SHARED threadgroup
#define TOPS_CONSTANT constant
#define TOPS_THREAD thread

#define TOPS_INLINE inline __attribute__((always_inline))
#define TOPS_OUTLINE __attribute__((noinline))
#define TOPS_UNROLL _Pragma("clang loop unroll(full)")
#define TOPS_ROLLED _Pragma("clang loop unroll(disable)")

namespace tops {
namespace formula {

inline uint32_t as_bits(float x) { return as_type<uint32_t>(x); }
inline float as_float(uint32_t bits) { return as_type<float>(bits); }
inline uint32_t select(bool condition, uint32_t a, uint32_t b) { return condition ? a : b; }
inline float select(bool condition, float a, float b) { return condition ? a : b; }

}  // namespace formula

namespace gpu {
namespace native {

inline float abs(float x) { return metal::fabs(x); }
inline float floor(float x) { return metal::floor(x); }
inline float ceil(float x) { return metal::ceil(x); }
inline float trunc(float x) { return metal::trunc(x); }
inline float rint(float x) { return metal::rint(x); }
inline float sqrt(float x) { return metal::precise::sqrt(x); }
inline float copysign(float x, float sign) { return metal::copysign(x, sign); }
inline float fmin(float a, float b) { return metal::fmin(a, b); }
inline float fmax(float a, float b) { return metal::fmax(a, b); }
inline float fma(float a, float b, float c) { return metal::fma(a, b, c); }
inline float ldexp(float x, int32_t n) { return metal::ldexp(x, n); }
inline int32_t ilogb(float x) { return metal::ilogb(x); }

inline int32_t popcount(uint64_t x) {
  return int32_t(metal::popcount(uint32_t(x >> 32)) + metal::popcount(uint32_t(x)));
}
inline int32_t leading_zeros(uint64_t x) {
  return int32_t(x >> 32 != 0 ? metal::clz(uint32_t(x >> 32)) : 32 + metal::clz(uint32_t(x)));
}

// Long lists are sorted in device memory, so the barrier covers that too.
inline void barrier() {
  metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup | metal::mem_flags::mem_device);
}
inline uint32_t shuffle_xor(uint32_t x, int mask) { return metal::simd_shuffle_xor(x, uint16_t(mask)); }
inline uint32_t shuffle(uint32_t x, int lane) { return metal::simd_shuffle(x, uint16_t(lane)); }
inline uint32_t ballot(bool vote) { return uint32_t(metal::simd_vote::vote_t(metal::simd_ballot(vote))); }
inline bool any_in_warp(bool vote) { return metal::simd_any(vote); }
inline uint32_t atomic_add(device uint32_t* counter, uint32_t amount) {
  return metal::atomic_fetch_add_explicit(reinterpret_cast<device metal::atomic_uint*>(counter), amount,
                                          metal::memory_order_relaxed);
}
inline uint32_t shared_add(threadgroup uint32_t* counter, uint32_t amount) {
  return metal::atomic_fetch_add_explicit(reinterpret_cast<threadgroup metal::atomic_uint*>(counter), amount,
                                          metal::memory_order_relaxed);
}

}  // namespace native
}  // namespace gpu
}  // namespace tops

#include "backends/metal/float64.h"
