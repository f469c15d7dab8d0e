// How waits learn that a queued collective was aborted, which its stream does not show.
#pragma once

#include "base/built_in.h"
#include "base/transport.h"
#include "core/device.h"

namespace tops {

inline constinit TransportFaults transport_faults;

// The faults that one stream has not reported. Any CUDA stream may have read a collective's result.
class FaultWatch {
 public:
  FaultWatch() = default;
  explicit FaultWatch(const tops_device& device) {
    if (device.driver != nullptr && unqualified(device.driver->device_type) == "cuda")
      reported_ = transport_faults.count.load();
  }
  FaultWatch(const FaultWatch& other) : reported_(other.reported_.load()) {}
  FaultWatch& operator=(const FaultWatch& other) {
    reported_ = other.reported_.load();
    return *this;
  }

  void check() const {
    if (reported_ != kUnwatched && reported_ != transport_faults.count) report();
  }

  void check_once() {
    const int count = transport_faults.count;
    if (reported_ != kUnwatched && reported_.exchange(count) != count) report();
  }

 private:
  static constexpr int kUnwatched = -1;

  [[noreturn]] static void report() {
    fail(TOPS_ERROR_DEVICE, "NCCL failed on cuda:", transport_faults.device.load(),
         " and was aborted, so results since the last wait may be wrong: ", transport_faults.reason.load());
  }

  std::atomic<int> reported_ = kUnwatched;
};

}  // namespace tops
