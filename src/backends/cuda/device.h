// One card: its primary context, its memory pool, and the kernels that are loaded on it.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "backends/cuda/libraries.h"

namespace tops::cuda {

class Device {
 public:
  // Opens the libraries, and returns how many devices there are.
  static int open_all();
  static Device& at(int index);

  // Makes the device's context current on this thread, and then puts the caller's back.
  class Use {
   public:
    explicit Use(Device& device);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();
  };

  // The rest need a Use.

  CUcontext context() const { return context_; }
  int multiprocessors() const { return multiprocessors_; }

  CUdeviceptr allocate(int64_t bytes, CUstream stream);
  // For memory that any stream may use at once.
  CUdeviceptr allocate_now(int64_t bytes);

  CUfunction kernel(std::string_view variant);

  // Every call records an event, so they are kept for reuse.
  CUevent take_event();
  void give_back(CUevent event);

 private:
  // A context takes hundreds of megabytes, so a card that is never used gets none.
  void start();
  int attribute(CUdevice_attribute which) const;

  int index_ = 0;
  std::atomic<bool> started_ = false;
  CUdevice device_ = 0;
  int architecture_ = 0;
  int multiprocessors_ = 0;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  CUstream idle_ = nullptr;  // gets no work, so that waiting for it takes no time

  std::mutex mutex_;
  std::map<std::string, CUfunction, std::less<>> kernels_;
  std::array<CUevent, 1024> events_;
  size_t spare_events_ = 0;
};

}  // namespace tops::cuda
