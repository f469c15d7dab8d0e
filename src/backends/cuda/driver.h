// The CUDA plugin. It gives the core a tops_driver for memory, streams and events, and runs the kernels of
// backends/gpu, which NVRTC compiles when they are first used. It links to no library of NVIDIA's.
//
//   plugin.cpp, driver.h            the entry point and the tops_driver
//   device.h, queue.h               a card and a stream
//   allocator.h, capture.h          the stream-ordered memory pool; capture into CUDA graphs
//   compiler.h, disk_cache.h        NVRTC, and its results between runs
//   prelude.h, entry.h              the device code that comes before and after the shared kernels
//   libraries.h, library_search.h   finding and opening NVIDIA's libraries; library_list.h reports them
//   vendor.h                        what the kernels on cuBLASLt and cuDNN share
//   cudnn/                          cuDNN's graph API; start at cudnn/graph.h
//   gemm/                           matmul on cuBLASLt
//   conv/                           conv and conv_transpose on cuDNN
//   nn/                             16-bit attention on cuDNN
//   collective/                     the NCCL transport of the collective ops, which is a module of its own
//
// Code that calls the CUDA driver first makes the device's context current:
//
//   Queue& queue = queue_at(call->queue);
//   const Device::Use use(queue.device);
//   check(api().cuStreamSynchronize(queue.stream), "running queued work");
#pragma once

#include <tensorops/plugin.h>

namespace tops::cuda {

tops_driver make_driver(const tops_host* host);

}  // namespace tops::cuda
