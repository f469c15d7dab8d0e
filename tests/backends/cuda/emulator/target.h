// As much of CUDA C++ as the kernels use, for the host's compiler. It comes before their source.
#pragma once

#include "../../gpu/emulator/module.h"

static EmulatedThread emulated_thread;

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
// Blocks run one at a time. The section tells the driver what to poison before each.
#define __shared__ static __attribute__((section("emulated_shared"), used))
#define threadIdx emulated_thread.index
#define blockIdx emulated_thread.block

inline void __syncthreads() { reinterpret_cast<void (*)()>(emulated_thread.barrier)(); }

inline const unsigned* gather(unsigned value) {
  return reinterpret_cast<const unsigned* (*)(unsigned)>(emulated_thread.gather)(value);
}

inline unsigned __shfl_xor_sync(unsigned /*whole_warp*/, unsigned value, int mask) {
  const unsigned lane = threadIdx.x % 32;
  return gather(value)[lane ^ mask];
}

inline unsigned __shfl_sync(unsigned /*whole_warp*/, unsigned value, int lane) {
  return gather(value)[unsigned(lane) % 32];
}

inline unsigned __ballot_sync(unsigned /*whole_warp*/, int vote) {
  const unsigned* votes = gather(vote != 0);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; ++lane) ballot |= votes[lane] << lane;
  return ballot;
}

inline int __any_sync(unsigned /*whole_warp*/, int vote) {
  const unsigned* votes = gather(vote);
  for (int lane = 0; lane < 32; ++lane) vote |= votes[lane];
  return vote;
}

inline unsigned atomicAdd(unsigned* counter, unsigned amount) { return (*counter += amount) - amount; }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }

extern "C" {
#define EMULATED_MATHS(T, f)                                                                     \
  T fabs##f(T), floor##f(T), ceil##f(T), trunc##f(T), rint##f(T), sqrt##f(T), copysign##f(T, T), \
      fmin##f(T, T), fmax##f(T, T), fma##f(T, T, T), ldexp##f(T, int);                           \
  int ilogb##f(T);
EMULATED_MATHS(float, f)
EMULATED_MATHS(double, )

extern char __start_emulated_shared[] __attribute__((visibility("hidden")));
extern char __stop_emulated_shared[] __attribute__((visibility("hidden")));
}

// The instructions that the prelude has in inline PTX, as the PTX ISA and cuda_fp16.hpp describe them. Each
// gives the canonical NaN, which has no sign, for any NaN.
#define TOPS_HAS_PTX 1
namespace ptx {

inline float canonical_nan() { return __uint_as_float(0x7fffffff); }

inline float cvt_f32_f16(unsigned short bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  if (exponent == 31 && fraction != 0) return canonical_nan();
  const float size = exponent == 31  ? __builtin_inff()
                     : exponent == 0 ? ldexpf(float(fraction), -24)
                                     : ldexpf(float(1024 + fraction), exponent - 25);
  return bits >> 15 ? -size : size;
}

inline unsigned short round_to(float x, int fraction_bits, int bias) {
  if (__builtin_isnan(x)) return 0x7fff;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const int sign = int(__float_as_uint(x) >> 31 << 15);
  if (__builtin_isinf(x)) return sign | infinity;
  const int exponent = x == 0 || ilogbf(x) < 1 - bias ? 1 - bias : ilogbf(x);
  const int size =
      int(rintf(ldexpf(fabsf(x), fraction_bits - exponent))) + ((exponent + bias - 1) << fraction_bits);
  return sign | (size < infinity ? size : infinity);
}
inline unsigned short cvt_rn_f16_f32(float x) { return round_to(x, 10, 15); }
inline unsigned short cvt_rn_bf16_f32(float x) { return round_to(x, 7, 127); }

inline float min_nan_f32(float a, float b) {
  if (__builtin_isunordered(a, b)) return canonical_nan();
  return a < b || (a == b && __builtin_signbit(a)) ? a : b;
}
inline float max_nan_f32(float a, float b) {
  return __builtin_isunordered(a, b) ? canonical_nan() : -min_nan_f32(-a, -b);
}

}  // namespace ptx

// This comes after the source.
#define EMULATED_MODULE                                                                                \
  typedef tops::gpu::Kernel Kernel;                                                                    \
  extern "C" __attribute__((visibility("default"))) void run_module(void** parameters) {               \
    run(*static_cast<Kernel::Args*>(parameters[0]), *static_cast<tops::gpu::Buffers*>(parameters[1])); \
  }                                                                                                    \
  extern "C" __attribute__((visibility("default"))) void describe_module(EmulatedModule* module) {     \
    *module = {nullptr,                                                                                \
               {sizeof(Kernel::Args), sizeof(tops::gpu::Buffers)},                                     \
               Kernel::kThreads,                                                                       \
               __start_emulated_shared,                                                                \
               __stop_emulated_shared,                                                                 \
               &emulated_thread};                                                                      \
  }
