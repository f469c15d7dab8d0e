// The entry point. NVRTC compiles this last, after the host has named one variant as `Kernel`.
#pragma once

extern "C" __global__ void __launch_bounds__(tops::gpu::Kernel::kThreads, tops::gpu::Kernel::kResidentBlocks)
    run(const __grid_constant__ tops::gpu::Kernel::Args args,
        const __grid_constant__ tops::gpu::Buffers buffers) {
  __shared__ tops::gpu::Kernel::Shared shared;
  tops::gpu::Kernel::run(tops::gpu::Thread{blockIdx.x, int32_t(threadIdx.x)}, args, buffers, shared);
}
