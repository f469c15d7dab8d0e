#include "backends/cuda/queue.h"

#include <limits>

#include "backends/gpu/device.h"

namespace tops::cuda {

Queue::Queue(Device& on) : device(on), owns_stream_(true) {
  check(api().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "making a stream");
  progress->stream = stream;
}

Queue::Queue(Device& on, CUstream native) : device(on), stream(native), owns_stream_(false) {
  CUcontext context = nullptr;
  check(api().cuStreamGetCtx(stream, &context), "looking at the stream to wrap");
  if (context != device.context()) {
    fail(TOPS_ERROR_ARGUMENT, "the stream to wrap is not of this device's primary context");
  }
  if (stream == CU_STREAM_LEGACY) progress->stream = nullptr;
}

Queue::~Queue() {
  try {
    device.allocator().forget(progress);
  } catch (...) {  // NOLINT(bugprone-empty-catch): its capture is invalid, so there will be no graph
  }
  if (owns_stream_) api().cuStreamDestroy(stream);
}

void Queue::wait() {
  refuse_if_captured(stream, "a stream cannot be waited for");
  const uint64_t queued = progress->queued;
  check(api().cuStreamSynchronize(stream), "running queued work");
  progress->finished = queued;
  device.allocator().collect();
  const std::lock_guard lock(mutex_);
  if (fault_) gpu::report_fault(*fault_);
}

// With unified addressing, which every 64-bit system has, the device uses the host's own pointer.
uint32_t* Queue::fault_flag() {
  const std::lock_guard lock(mutex_);
  if (!fault_) {
    void* memory = nullptr;
    check(api().cuMemHostAlloc(&memory, sizeof(*fault_), CU_MEMHOSTALLOC_DEVICEMAP),
          "allocating pinned memory");
    fault_.reset(new (memory) uint32_t{gpu::kNoFault}, api().cuMemFreeHost);
  }
  if (is_captured(stream)) device.allocator().keep_for_graph(stream, fault_);
  return fault_.get();
}

}  // namespace tops::cuda

namespace tops::gpu {

using cuda::api;
using cuda::Device;
using cuda::Queue;

void queue_kernel(Call call, const Launch& launch) {
  if (launch.blocks > std::numeric_limits<int32_t>::max()) {
    fail(TOPS_ERROR_SHAPE, "the problem needs ", launch.blocks,
         " blocks of threads, and CUDA launches 2^31 - 1 at most");
  }
  Queue& queue = cuda::queue_at(call->queue);
  const Device::Current current(queue.device);
  CUfunction function = queue.device.kernel(launch.variant);
  if (call.is_preparing()) return;
  std::array<CUdeviceptr, kMaxBuffers> pointers;
  std::ranges::transform(launch.buffers, pointers.begin(),
                         [](Buffer buffer) { return cuda::device_pointer(buffer.data, buffer.offset); });
  std::array<void*, 2> parameters = {const_cast<void*>(launch.args), pointers.data()};
  cuda::check(api().cuLaunchKernel(function, launch.blocks, 1, 1, launch.threads, 1, 1, 0, queue.stream,
                                   parameters.data(), nullptr),
              "launching a kernel");
}

int64_t min_large_tiles(Call call) { return cuda::queue_at(call->queue).device.multiprocessors(); }

int64_t read_int64(Call call, Buffer from) {
  Queue& queue = cuda::queue_at(call->queue);
  const Device::Use use(queue.device);
  cuda::refuse_if_captured(queue.stream,
                           "the size of the result must be read back from the stream, which cannot be done");
  int64_t value = 0;
  cuda::check(api().cuMemcpyDtoHAsync(&value, cuda::device_pointer(from.data, from.offset), sizeof(value),
                                      queue.stream),
              "running queued work");
  queue.wait();
  return value;
}

Buffer fault_flag(Call call) {
  Queue& queue = cuda::queue_at(call->queue);
  const Device::Use use(queue.device);
  return {queue.fault_flag(), 0};
}

}  // namespace tops::gpu
