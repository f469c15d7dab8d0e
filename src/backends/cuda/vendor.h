// NVIDIA's libraries for products. They are optional: a kernel declines if its library is missing, does not
// start or refuses the problem, and the plugin's own kernels then run.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>

#include "backends/cuda/queue.h"
#include "base/call.h"

namespace tops::cuda {

// Each is empty if the library's headers were missing from the build.
std::span<const tops_kernel> cublaslt_kernels();
std::span<const tops_kernel> cudnn_kernels();
// For the factorisations, which have no other kernels.
#ifdef TOPS_HAS_CUSOLVER
std::span<const tops_kernel> cusolver_kernels();
#else
inline std::span<const tops_kernel> cusolver_kernels() { return {}; }
#endif

template <class... Parts> [[noreturn]] void decline(const Parts&... reason) {
  fail(TOPS_ERROR_UNSUPPORTED, reason...);
}

// A table of functions, whose constructor opens the library. That is tried once.
template <class Table> const Table& opened() {
  struct Outcome {
    const Table* table;
    std::string reason;
  };
  // Never destroyed: other threads may still be calling while the process exits.
  static const Outcome* const outcome = [] {
    try {
      return new Outcome{new Table(), ""};
    } catch (const Error& error) {
      return new Outcome{nullptr, error.what()};
    }
  }();
  if (outcome->table == nullptr) decline(outcome->reason);
  return *outcome->table;
}

// The one State of the call's device. It is never destroyed.
template <class State> State& for_device(Call call) {
  struct States {
    std::mutex mutex;
    std::map<int32_t, State> by_device;
  };
  static auto* const all = new States();
  const std::lock_guard lock(all->mutex);
  return all->by_device[call->device_index];
}

// The library's handle for the call's device, which must be in use. A start that failed, as it does when the
// card is full, is tried again.
template <class Handle, class Status> Handle handle_for(Call call, Status (*create)(Handle*)) {
  struct Started {
    std::mutex mutex;
    Handle handle = nullptr;
  };
  auto& started = for_device<Started>(call);
  const std::lock_guard lock(started.mutex);
  if (Handle made = nullptr; started.handle == nullptr && create(&made) == Status{}) started.handle = made;
  if (started.handle == nullptr) decline("the library did not start");
  return started.handle;
}

// A library's description of an operand or an operation.
template <class Handle, class Status> class Descriptor {
 public:
  explicit Descriptor(Status (*destroy)(Handle)) : destroy_(destroy) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (handle != nullptr) destroy_(handle);
  }

  Handle handle = nullptr;

 private:
  Status (*destroy_)(Handle);
};

inline constexpr uintptr_t kVendorAlignment = 256;

// Memory for a library's own use, which the steps of one call share.
class Workspace {
 public:
  explicit Workspace(Call call) : call_(call) {}

  void* of(size_t bytes) {
    if (bytes > bytes_) {
      try {
        start_ = call_.scratch<std::byte>(static_cast<int64_t>(bytes + kVendorAlignment));
      } catch (const Error& error) {
        if (error.code() != TOPS_ERROR_MEMORY) throw;
        decline("there is no room for its workspace");  // the plugin's own kernels need less
      }
      start_ += -reinterpret_cast<uintptr_t>(start_) % kVendorAlignment;
      bytes_ = bytes;
    }
    return start_;
  }

 private:
  Call call_;
  std::byte* start_ = nullptr;
  size_t bytes_ = 0;
};

// cuBLASLt scales by a double where the result is float64, and else by a float.
inline const void* factor(bool is_one, tops_dtype result) {
  static constexpr std::array kDoubles = {0.0, 1.0};
  static constexpr std::array kFloats = {0.0F, 1.0F};
  const size_t index = is_one ? 1 : 0;
  return result == TOPS_FLOAT64 ? static_cast<const void*>(&kDoubles[index]) : &kFloats[index];
}

}  // namespace tops::cuda
