// The stand-in driver's objects. cuda.h declares their names.
//
// Work is queued, and runs only when something waits for it, so that a missing wait reads stale memory.
#pragma once

#include <cuda.h>

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace emulator {

struct Timeline {
  uint64_t mark() const { return done + work.size(); }
  // Runs the work up to a mark, and returns the context's error.
  CUresult run_to(uint64_t end);

  CUcontext context;
  std::deque<std::function<CUresult()>> work = {};
  uint64_t done = 0;
};

}  // namespace emulator

struct CUstream_st {
  std::shared_ptr<emulator::Timeline> timeline;
};

struct CUctx_st {
  int architecture;
  CUresult error = CUDA_SUCCESS;  // a fault ends all work in the context
  size_t allocated = 0;
  CUstream_st legacy = {std::make_shared<emulator::Timeline>(emulator::Timeline{this})};
};

namespace emulator {

inline constexpr size_t kDeviceBytes = size_t{1} << 30;

// Null if there is no such device.
CUcontext primary_context(CUdevice device);
CUcontext current_context();

std::recursive_mutex& driver_mutex();

// Runs a call that needs a current context which has not failed.
template <class Body> CUresult in_context(Body body) {
  const std::lock_guard lock(driver_mutex());
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return current_context()->error != CUDA_SUCCESS ? current_context()->error : body();
}

const std::shared_ptr<Timeline>& timeline_of(CUstream stream);

// The same for a call on a stream, which must be of that context.
template <class Body> CUresult on_stream(CUstream stream, Body body) {
  return in_context([&] {
    Timeline& timeline = *timeline_of(stream);
    return timeline.context == current_context() ? body(timeline) : CUDA_ERROR_INVALID_HANDLE;
  });
}

}  // namespace emulator
