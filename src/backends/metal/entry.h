// The entry point. Metal compiles this last, after the host has named one variant as `Kernel`.
#pragma once

#include "backends/metal/bindings.h"

// clang-format off
[[max_total_threads_per_threadgroup(tops::gpu::Kernel::kThreads)]] kernel void run(
    constant tops::gpu::Kernel::Args& args [[buffer(0)]],
    constant tops::gpu::BindingTable& table [[buffer(1)]],
    device char* b0 [[buffer(2)]], device char* b1 [[buffer(3)]], device char* b2 [[buffer(4)]],
    device char* b3 [[buffer(5)]], device char* b4 [[buffer(6)]], device char* b5 [[buffer(7)]],
    device char* b6 [[buffer(8)]], device char* b7 [[buffer(9)]], device char* b8 [[buffer(10)]],
    device char* b9 [[buffer(11)]],
    uint32_t block [[threadgroup_position_in_grid]],
    uint32_t index [[thread_position_in_threadgroup]]) {
  // clang-format on
  threadgroup tops::gpu::Kernel::Shared shared;
  const tops::gpu::Buffers bound = {{b0, b1, b2, b3, b4, b5, b6, b7, b8, b9}};
  tops::gpu::Buffers buffers;
  TOPS_UNROLL for (int n = 0; n < tops::gpu::kMaxBuffers; ++n) {
    buffers.at[n] = bound.at[table.bindings[n]] + table.offsets[n];
  }
  tops::gpu::Kernel::run(tops::gpu::Thread{block, int32_t(index)}, args, buffers, shared);
}
