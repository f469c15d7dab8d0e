// The host code that CUDA and Metal share. For each call it picks a variant of a kernel, fills in the
// kernel's arguments and launches it. The device code is in kernels/; kernels/all.h defines the terms.
//
//   kernels.h, families.cpp  registering an op's functions, and the list of all the families
//   variants.h               naming a variant, filling in its arguments, and launch()
//   device.h                 what a plugin must supply: queueing a kernel, reading a number back
//   plugin.h                 making a plugin from a driver and these kernels
//   network.h                limits and tile shapes that conv/ and nn/ share
//
// Each family has a folder, shown here with the file to read first if it has several:
//
//   elementwise/driver.h     map(), which runs an expression on every element; casts and random numbers
//   reduce/driver.h          reduce(), the reductions of one operand, and scans
//   gemm/gemm.h              the tiled GEMM, which takes any metric as its inner operation; matmul
//   distance/gradient.h      distance, cdist, knn, radius_search and their gradients
//   conv/conv.h              convolution, pooling, upsample, and the search for non-finite results
//   indexing/sort.h          sorts, gathers, scatters, nonzero and histogram
//   nn/row_plan.h            softmax, the norms, attention, rope, cross_entropy and the optimisers
//   sequence/                lstm, gru, causal_conv and gated_delta
//   fourier/                 FFTs and hadamard
//   quantised/quantised.cpp  quantize, dequantize and quantized_matmul
//   fusion/program.h         generating the source of a fused kernel from a chain
//
// A family's file ends with a table of its ops and an add_NAME function, which families.cpp lists:
//
//   void forward(Call call) {
//     map(call, {"x[0] * x[0]", TOPS_FLOAT32}, std::array{call.output()}, std::array{call.input(0)});
//   }
//   constexpr std::array kKernels = {gpu_kernel<forward>("square")};
//   void add_square(KernelList& kernels) { kernels.add(kKernels); }
//
// Kernels are named in strings and compiled at run time, so only running one shows that its name is right.
#pragma once

#include "backends/common/kernel.h"
#include "backends/gpu/device.h"

namespace tops::gpu {

void check_types(Call call);

template <void (*Pass)(Call)> void checked(Call call) {
  check_types(call);
  Pass(call);
}

template <void (*... Passes)(Call)> constexpr tops_kernel gpu_kernel(const char* op) {
  return kernel<checked<Passes>...>(op);
}

void add_all(KernelList& kernels);

}  // namespace tops::gpu
