// One card: its primary context, its memory pool, and the kernels that are loaded on it.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "backends/cuda/allocator.h"

namespace tops::cuda {

class Device {
 public:
  // Opens the libraries, and returns how many devices there are.
  static int open_all();
  static Device& at(int index);

  // Makes the device's context current on this thread, and then puts the caller's back. It is enough for
  // queueing work.
  class Current {
   public:
    explicit Current(Device& device);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    bool has_pushed_ = false;
  };

  // The same for calls that may also allocate or wait.
  class Use {
   public:
    explicit Use(Device& device) : current_(device) {}

   private:
    Current current_;
    RelaxedCapture relaxed_;
  };

  // The rest need one of those.

  CUcontext context() const { return context_; }
  int architecture() const { return architecture_; }  // 90 for compute capability 9.0
  int multiprocessors() const { return multiprocessors_; }

  Allocator& allocator() { return allocator_; }

  CUfunction kernel(std::string_view variant);

  // Making an event takes longer than recording it, so they are kept for reuse.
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
  Allocator allocator_;

  std::mutex mutex_;
  std::map<std::string, CUfunction, std::less<>> kernels_;
  std::array<CUevent, 1024> events_;
  size_t spare_events_ = 0;
};

}  // namespace tops::cuda
