// The CPU backend: its kernels, and the loops and drivers that they share. docs/internals/cpu.md explains how
// they work. Every file in this folder and below is compiled once for each tier (sse2, avx2, avx512 or neon).
//
//   plugin.cpp     the entry point of one tier
//   families.cpp   the list of the functions that add kernels
//   simd/          vectors, loads and stores, conversions and strided copies
//   parallel/      how work is shared between threads
//   elementwise/   elementwise ops, casts, arange and random numbers
//   reduce/        reductions and scans
//   indexing/      take, scatter, sort, nonzero and histogram
//   fusion/        fused kernels
//   gemm/          matrix products, on which distance/, conv/ and attention are built
//   distance/      distances and searches
//   narrow/        matrix products in 8-bit integers and bfloat16
//   quantised/     products with quantised weights, and their codecs
//   conv/          convolution
//   resample/      pooling, resizing, sampling at points, and nms
//   nn/            softmax, the norms, attention, rotary embeddings and optimisers
//   sequence/      lstm, gru, causal_conv and gated_delta
//   fourier/       FFTs and hadamard
//   linalg/        factorisations of small matrices, and the BLAS routines of the linalg module
//
// A file of kernels defines one function that adds them, and has the line FAMILY(cast) in families.cpp:
//
//   void cast(Call call) { copy(call, *call.output(), *call.input(0), call.flag("saturate")); }
//   constexpr std::array kKernels = {kernel<cast>("cast")};
//   void add_cast(KernelList& kernels) { kernels.add(kKernels); }
#pragma once

#include "backends/common/kernel.h"

namespace tops::cpu {

// Adds the kernels of every family in families.cpp.
void add_all(KernelList& kernels);

}  // namespace tops::cpu
