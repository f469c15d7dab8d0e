// A CUDA stream, as the core's queue.
#pragma once

#include <memory>
#include <mutex>

#include "backends/cuda/device.h"

namespace tops::cuda {

// Whoever makes, uses or destroys one holds a Device::Use.
class Queue {
 public:
  // A new stream, which does not wait for the default one.
  explicit Queue(Device& on);
  // The caller's. Null is the legacy default stream.
  Queue(Device& on, CUstream native);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  void wait();
  // In host memory that kernels can write.
  uint32_t* fault_flag();

  Device& device;
  CUstream stream = nullptr;
  const ProgressRef progress = std::make_shared<StreamProgress>(stream);

 private:
  bool owns_stream_;
  std::mutex mutex_;
  std::shared_ptr<uint32_t> fault_;  // graphs share it
};

inline Queue& queue_at(void* queue) { return *static_cast<Queue*>(queue); }

inline CUdeviceptr device_pointer(void* memory, int64_t offset = 0) {
  return reinterpret_cast<CUdeviceptr>(memory) + offset;
}

}  // namespace tops::cuda
