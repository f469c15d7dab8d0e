// As much of CUDA C++ as the kernels use, for the host's compiler. It comes before their source.
#pragma once

#include "../../gpu/emulator/module.h"

static EmulatedThread emulated_thread;

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
// Blocks run one at a time. The section tells the driver what to spoil before each.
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
