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

// The library's handle for the call's device, which must be in use. Making it is tried once too.
template <class Handle, class Status> Handle handle_for(Call call, Status (*create)(Handle*)) {
  struct Handles {
    std::mutex mutex;
    std::map<int32_t, Handle> by_device;
  };
  static auto* const all = new Handles();
  const std::lock_guard lock(all->mutex);
  const auto [entry, is_new] = all->by_device.try_emplace(call->device_index);
  if (is_new && create(&entry->second) != Status{}) entry->second = nullptr;
  if (entry->second == nullptr) decline("the library did not start");
  return entry->second;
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

inline void* workspace(Call call, size_t bytes) {
  if (bytes == 0) return nullptr;
  auto* start = call.scratch<std::byte>(static_cast<int64_t>(bytes + kVendorAlignment));
  return start + -reinterpret_cast<uintptr_t>(start) % kVendorAlignment;
}

// Both libraries scale by a double where the result is float64, and else by a float.
inline const void* factor(bool is_one, tops_dtype result) {
  static constexpr std::array kDoubles = {0.0, 1.0};
  static constexpr std::array kFloats = {0.0F, 1.0F};
  const size_t index = is_one ? 1 : 0;
  return result == TOPS_FLOAT64 ? static_cast<const void*>(&kDoubles[index]) : &kFloats[index];
}

}  // namespace tops::cuda
