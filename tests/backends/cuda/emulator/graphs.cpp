// The emulated driver's stream capture, graphs and user objects. The rules are those that cuda.h gives at
// cuThreadExchangeStreamCaptureMode, cuStreamBeginCapture, cuStreamIsCapturing and cuUserObjectCreate.
//
// A graph runs its nodes in the order of their capture.
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "backends/cuda/emulator/state.h"

struct CUuserObject_st {
  void* context;
  CUhostFn destroy;
  int64_t references;
};

struct CUgraphExec_st {
  std::shared_ptr<emulator::Graph> graph;
};

namespace emulator {
namespace {

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
thread_local bool is_in_destructor = false;

auto& captures() {
  static auto* const all = new std::vector<std::shared_ptr<Capture>>();
  return *all;
}

void release(CUuserObject object, int64_t count) {
  object->references -= count;
  if (object->references > 0) return;
  is_in_destructor = true;
  object->destroy(object->context);
  is_in_destructor = false;
  delete object;
}

// The captures that make `timeline` unusable, if it is the legacy stream's.
bool has_blocking_capture(const Timeline& timeline, bool invalidate) {
  bool found = false;
  if (&timeline != timeline.context->legacy.timeline.get()) return false;
  for (const auto& capture : captures()) {
    if (!capture->origin->is_blocking || capture->origin->context != timeline.context) continue;
    found = true;
    if (invalidate) capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  return found;
}

CUresult capture_status(CUstream stream, CUstreamCaptureStatus* status) {
  const Timeline& timeline = *timeline_of(stream);
  if (has_blocking_capture(timeline, false)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  *status = !timeline.capture            ? CU_STREAM_CAPTURE_STATUS_NONE
            : timeline.capture->is_valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                         : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  return CUDA_SUCCESS;
}

}  // namespace

Graph::~Graph() {
  for (CUuserObject object : objects) release(object, 1);
}

void refuse_in_destructor() {
  if (!is_in_destructor) return;
  std::fputs("a user object's destructor called the driver\n", stderr);
  std::abort();
}

CUresult check_usable(Timeline& timeline) {
  if (has_blocking_capture(timeline, true)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  return timeline.capture && !timeline.capture->is_valid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                         : CUDA_SUCCESS;
}

CUresult check_unsafe_call() {
  CUresult result = CUDA_SUCCESS;
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return result;
  for (const auto& capture : captures()) {
    const bool forbids =
        capture->thread == std::this_thread::get_id()
            ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
            : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) result = capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  return result;
}

}  // namespace emulator

using namespace emulator;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
  return in_context([&] { return capture_status(hStream, captureStatus); });
}

// Every driver since 11.3 exports this version. CUDA 13's header declares it only for the driver's own build.
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus* captureStatus_out,
                                              cuuint64_t* id_out, CUgraph* graph_out,
                                              const CUgraphNode** /*dependencies_out*/,
                                              size_t* /*numDependencies_out*/) {
  return in_context([&] {
    const CUresult result = capture_status(hStream, captureStatus_out);
    if (result != CUDA_SUCCESS || *captureStatus_out != CU_STREAM_CAPTURE_STATUS_ACTIVE) return result;
    *id_out = timeline_of(hStream)->capture->id;
    *graph_out = timeline_of(hStream)->capture->graph.get();
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  static cuuint64_t last_id = 0;
  return in_context([&] {
    const std::shared_ptr<Timeline>& timeline = timeline_of(hStream);
    if (timeline == timeline->context->legacy.timeline) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (timeline->capture) return CUDA_ERROR_ILLEGAL_STATE;
    auto graph = std::make_unique<CUgraph_st>(std::make_shared<Graph>(timeline->context));
    timeline->capture = std::make_shared<Capture>(++last_id, mode, timeline, std::move(graph));
    captures().push_back(timeline->capture);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  return in_context([&] {
    const std::shared_ptr<Capture> capture = timeline_of(hStream)->capture;
    *phGraph = nullptr;
    if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != timeline_of(hStream)) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != std::this_thread::get_id())
      return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    std::erase(captures(), capture);
    bool is_joined = true;
    for (const auto& fork : std::exchange(capture->forks, {})) {
      is_joined = is_joined && fork->is_joined;
      fork->capture = nullptr;
    }
    capture->origin->capture = nullptr;
    std::unique_ptr<CUgraph_st> graph = std::move(capture->graph);
    if (!capture->is_valid) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (!is_joined) return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    *phGraph = graph.release();
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph, unsigned long long /*flags*/) {
  *phGraphExec = new CUgraphExec_st{hGraph->graph};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    for (const auto& node : hGraphExec->graph->nodes.work)
      timeline.work.emplace_back([graph = hGraphExec->graph, node] { return node(); });
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  const std::lock_guard lock(driver_mutex());
  delete hGraph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  const std::lock_guard lock(driver_mutex());
  delete hGraphExec;
  return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject* object_out, void* ptr, CUhostFn destroy, unsigned initialRefcount,
                            unsigned flags) {
  if (flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC || initialRefcount == 0) return CUDA_ERROR_INVALID_VALUE;
  *object_out = new CUuserObject_st{ptr, destroy, initialRefcount};
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  const std::lock_guard lock(driver_mutex());
  release(object, count);
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  const std::lock_guard lock(driver_mutex());
  if ((flags & CU_GRAPH_USER_OBJECT_MOVE) == 0) object->references += count;
  graph->graph->objects.insert(graph->graph->objects.end(), count, object);
  return CUDA_SUCCESS;
}
