// What the kernels of backends/gpu need of CUDA C++. NVRTC compiles this before them, with no other header.
#pragma once

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long long;

// Address spaces, which only Metal spells out.
#define TOPS_GLOBAL
#define TOPS_SHARED
#define TOPS_CONSTANT
#define TOPS_THREAD

#define TOPS_INLINE __forceinline__
#define TOPS_OUTLINE __noinline__
#define TOPS_UNROLL _Pragma("unroll")
#define TOPS_ROLLED _Pragma("unroll 1")

// Single instructions and nothing else, so that the emulator can stand in for each.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define TOPS_HAS_PTX 1
namespace ptx {
inline float cvt_f32_f16(uint16_t bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
inline uint16_t cvt_rn_f16_f32(float x) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
inline uint16_t cvt_rn_bf16_f32(float x) {
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
inline float min_nan_f32(float a, float b) {
  float x;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b));
  return x;
}
inline float max_nan_f32(float a, float b) {
  float x;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b));
  return x;
}
}  // namespace ptx
#endif

namespace tops {
namespace formula {

using Float64 = double;

inline uint32_t as_bits(float x) { return __float_as_uint(x); }
inline uint64_t as_bits(double x) { return uint64_t(__double_as_longlong(x)); }
inline float as_float(uint32_t bits) { return __uint_as_float(bits); }
inline double as_float(uint64_t bits) { return __longlong_as_double(int64_t(bits)); }
inline uint32_t select(bool condition, uint32_t a, uint32_t b) { return condition ? a : b; }
inline float select(bool condition, float a, float b) { return condition ? a : b; }

}  // namespace formula

namespace gpu {

namespace native {

#define TOPS_UNARY(name, function)                        \
  inline float name(float x) { return ::function##f(x); } \
  inline double name(double x) { return ::function(x); }
#define TOPS_BINARY(name)                                         \
  inline float name(float a, float b) { return ::name##f(a, b); } \
  inline double name(double a, double b) { return ::name(a, b); }
TOPS_UNARY(abs, fabs)
TOPS_UNARY(floor, floor)
TOPS_UNARY(ceil, ceil)
TOPS_UNARY(trunc, trunc)
TOPS_UNARY(rint, rint)
TOPS_UNARY(sqrt, sqrt)
TOPS_BINARY(copysign)
TOPS_BINARY(fmin)
TOPS_BINARY(fmax)
#undef TOPS_UNARY
#undef TOPS_BINARY

#ifdef __CUDA_ARCH__
// Within 2 ULP over the whole range, says CUDA's programming guide.
#define TOPS_HAS_NATIVE_EXP 1
inline float exp(float x) { return ::expf(x); }
#endif

inline float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return ::fma(a, b, c); }
inline float ldexp(float x, int32_t n) { return ::ldexpf(x, n); }
inline double ldexp(double x, int32_t n) { return ::ldexp(x, n); }
inline int32_t ilogb(float x) { return ::ilogbf(x); }
inline int32_t ilogb(double x) { return ::ilogb(x); }
inline int32_t popcount(uint64_t x) { return __popcll(x); }

constexpr uint32_t kWholeWarp = 0xffffffffu;
inline void barrier() { __syncthreads(); }
inline uint32_t shuffle_xor(uint32_t x, int mask) { return __shfl_xor_sync(kWholeWarp, x, mask); }
inline uint32_t shuffle(uint32_t x, int lane) { return __shfl_sync(kWholeWarp, x, lane); }
inline uint32_t ballot(bool vote) { return __ballot_sync(kWholeWarp, vote); }
inline bool any_in_warp(bool vote) { return __any_sync(kWholeWarp, vote) != 0; }
inline uint32_t atomic_add(uint32_t* counter, uint32_t amount) { return atomicAdd(counter, amount); }
inline uint32_t shared_add(uint32_t* counter, uint32_t amount) { return atomicAdd(counter, amount); }

#ifdef __CUDA_ARCH__
// From C++ this takes twice the instructions.
#define TOPS_HAS_NATIVE_LANES_ALIKE 1
inline uint32_t lanes_alike(uint32_t x, uint32_t bit) {
  uint32_t lanes;
  asm volatile(
      "{ .reg .pred set; .reg .b32 own; and.b32 own, %1, %2; setp.ne.u32 set, own, 0;"
      "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
      : "=r"(lanes)
      : "r"(x), "r"(bit));
  return lanes;
}
#endif

#ifdef TOPS_HAS_PTX
#define TOPS_HAS_NATIVE_HALVES 1
// The instruction drops a NaN's sign, which signbit and copysign read.
inline float decode_float16(uint16_t bits) {
  return formula::as_float(formula::as_bits(ptx::cvt_f32_f16(bits)) | uint32_t(bits & 0x8000) << 16);
}
inline uint16_t encode_float16(float x) { return ptx::cvt_rn_f16_f32(x); }
inline uint16_t encode_bfloat16(float x) { return ptx::cvt_rn_bf16_f32(x); }

// These propagate NaN, and take -0 to be less than +0.
#define TOPS_HAS_NATIVE_MINIMUM 1
inline float minimum(float a, float b) { return ptx::min_nan_f32(a, b); }
inline float maximum(float a, float b) { return ptx::max_nan_f32(a, b); }
#endif

}  // namespace native
}  // namespace gpu
}  // namespace tops
