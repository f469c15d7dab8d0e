// A vendor's kernel may multiply what an op leaves out by zero, and so spread a NaN that should have had no
// effect. Such a result is never finite. So the results are searched, at the speed of memory, and the kernels
// that repair them run only if that found something. The host waits for neither.
#pragma once

#include "backends/gpu/network.h"

namespace tops::gpu {

// A flag for each block of the search, in the device's memory.
struct NonFiniteFlags {
  Buffer words;
  int64_t count;
};

// Whether the elements lie side by side, in any order of the axes.
bool is_dense(const tops_operand& x);

// Up to three tensors of floats, which are dense and start at a multiple of 16 bytes. Nulls are passed over.
NonFiniteFlags find_non_finite(Call call, std::initializer_list<const tops_operand*> tensors);

// Launches the kernel if something was found, or if there was no search. It must not use the last buffer.
template <class Args>
void launch_if(const NonFiniteFlags* non_finite, Call call, std::string_view kernel, Grid grid,
               const Args& args, BufferList buffers) {
  if (non_finite == nullptr) return launch(call, kernel, grid, args, buffers);
  buffers.back() = non_finite->words;
  launch(call, instance("IfNonFinite", kernel), {std::min<int64_t>(grid.blocks, kRepairBlocks), grid.threads},
         IfNonFiniteArgs<Args>{args, grid.blocks, non_finite->count}, buffers);
}

}  // namespace tops::gpu
