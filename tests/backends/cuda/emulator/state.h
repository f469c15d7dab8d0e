// The emulated driver's objects. cuda.h declares their names.
//
// Work is queued, and runs only when something waits for it, so that a missing wait reads stale memory.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "backends/cuda/emulator/calls.h"

namespace emulator {

struct Capture;

struct Timeline {
  uint64_t mark() const { return done + work.size(); }
  // Runs the work up to a mark, and returns the context's error.
  CUresult run_to(uint64_t end);

  CUcontext context;
  std::deque<std::function<CUresult()>> work = {};
  uint64_t done = 0;
  std::deque<size_t> freeing = {};  // of each queued free, the bytes that no later allocation has taken
  bool is_blocking = false;
  std::shared_ptr<Capture> capture = {};
  bool is_joined = true;  // to its capture: another stream has waited for it since its last node
};

// What a graph shares with its instances and their launches.
struct Graph {
  explicit Graph(CUcontext context) : nodes{context} {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Timeline nodes;  // never run
  std::vector<CUuserObject> objects;
};

// A pool's books, in bytes. Addresses are never reused, so that a stale one faults.
struct Pool {
  void trim_to(size_t kept) { reserved = std::max(used + freeing, std::min(reserved, kept)); }

  size_t used = 0;
  size_t freeing = 0;  // which only the stream that frees it can have yet
  size_t reserved = 0;
  size_t threshold = 0;
};

}  // namespace emulator

struct CUgraph_st {
  explicit CUgraph_st(std::shared_ptr<emulator::Graph> shared) : graph(std::move(shared)) {}

  std::shared_ptr<emulator::Graph> graph;
};

struct CUstream_st {
  std::shared_ptr<emulator::Timeline> timeline;
};

struct CUctx_st {
  int architecture;
  CUresult error = CUDA_SUCCESS;  // a fault ends all work in the context
  emulator::Pool pool = {};
  CUstream_st legacy = {std::make_shared<emulator::Timeline>(emulator::Timeline{this})};
};

namespace emulator {

inline constexpr size_t kDeviceBytes = size_t{1} << 30;

struct Capture {
  Capture(cuuint64_t its_id, CUstreamCaptureMode its_mode, std::shared_ptr<Timeline> its_origin,
          std::unique_ptr<CUgraph_st> its_graph)
      : id(its_id), mode(its_mode), origin(std::move(its_origin)), graph(std::move(its_graph)) {}

  CUresult invalidate(CUresult error) {
    is_valid = false;
    return error;
  }

  cuuint64_t id;
  CUstreamCaptureMode mode;
  std::shared_ptr<Timeline> origin;
  std::unique_ptr<CUgraph_st> graph;  // null once the capture has ended
  std::thread::id thread = std::this_thread::get_id();
  std::vector<std::shared_ptr<Timeline>> forks;
  bool is_valid = true;
};

// Each of these invalidates the captures that it fails for.
CUresult check_usable(Timeline& timeline);
// For what cuda.h calls potentially unsafe. It lists none, so here they are all that allocate, free, load,
// query or wait outside a capture.
CUresult check_unsafe_call();

// A user object's destructor may not call the driver.
void refuse_in_destructor();

// Null if there is no such device.
CUcontext primary_context(CUdevice device);
CUcontext current_context();

std::recursive_mutex& driver_mutex();

// Runs a call that needs a current context which has not failed.
template <class Body> CUresult in_context(Body body) {
  refuse_in_destructor();
  const std::lock_guard lock(driver_mutex());
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return current_context()->error != CUDA_SUCCESS ? current_context()->error : body();
}

template <class Body> CUresult unsafe_in_context(Body body) {
  return in_context([&] {
    const CUresult allowed = check_unsafe_call();
    return allowed != CUDA_SUCCESS ? allowed : body();
  });
}

const std::shared_ptr<Timeline>& timeline_of(CUstream stream);

// The same for a call on a stream, which must be of that context. While the stream is captured, the body gets
// the graph's nodes to add to.
template <class Body> CUresult on_stream(CUstream stream, Body body) {
  constexpr size_t kMaxQueued = 4096;  // a real queue fills up too, and the host then waits
  return in_context([&]() -> CUresult {
    Timeline& timeline = *timeline_of(stream);
    if (timeline.context != current_context()) return CUDA_ERROR_INVALID_HANDLE;
    if (const CUresult usable = check_usable(timeline); usable != CUDA_SUCCESS) return usable;
    if (timeline.work.size() >= kMaxQueued) timeline.run_to(timeline.done + 1);
    if (!timeline.capture) return body(timeline);
    Timeline& nodes = timeline.capture->graph->graph->nodes;
    const size_t before = nodes.work.size();
    const CUresult result = body(nodes);
    if (nodes.work.size() != before) timeline.is_joined = false;
    return result;
  });
}

}  // namespace emulator
