// The stand-in driver's streams and events. With EMULATOR_DROP_WAITS, a stream never waits for an event.
#include <cstdlib>

#include "cuda/emulator/state.h"

struct CUevent_st {
  CUcontext context;
  std::shared_ptr<emulator::Timeline> timeline = {};
  uint64_t mark = 0;
  int queries = 0;
};

namespace emulator {

CUresult Timeline::run_to(uint64_t end) {
  for (; done < end; ++done) {
    const auto next = std::move(work.front());
    work.pop_front();
    if (context->error == CUDA_SUCCESS) context->error = next();
  }
  return context->error;
}

const std::shared_ptr<Timeline>& timeline_of(CUstream stream) {
  return (stream == nullptr || stream == CU_STREAM_LEGACY ? &current_context()->legacy : stream)->timeline;
}

}  // namespace emulator

using namespace emulator;

// A blocking stream would be ordered with the default one, which is not emulated.
CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) {
  return in_context([&] {
    if (Flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    *phStream = new CUstream_st{std::make_shared<Timeline>(Timeline{current_context()})};
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream hStream) {
  const CUresult result = cuStreamSynchronize(hStream);
  delete hStream;
  return result;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext* pctx) {
  return in_context([&] {
    *pctx = timeline_of(hStream)->context;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return on_stream(hStream, [](Timeline& timeline) { return timeline.run_to(timeline.mark()); });
}

// The wait is for the event as it is now, whatever becomes of it.
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned /*Flags*/) {
  return on_stream(hStream, [&](Timeline& timeline) {
    if (hEvent->timeline && std::getenv("EMULATOR_DROP_WAITS") == nullptr) {
      timeline.work.emplace_back([event = *hEvent] { return event.timeline->run_to(event.mark); });
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* phEvent, unsigned /*Flags*/) {
  return in_context([&] {
    *phEvent = new CUevent_st{current_context()};
    return CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy(CUevent hEvent) {
  delete hEvent;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    if (hEvent->context != timeline.context) return CUDA_ERROR_INVALID_HANDLE;
    *hEvent = {timeline.context, timeline_of(hStream), timeline.mark()};
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent hEvent) {
  return in_context([&] { return hEvent->timeline ? hEvent->timeline->run_to(hEvent->mark) : CUDA_SUCCESS; });
}

// A caller that keeps asking gets there in the end.
CUresult cuEventQuery(CUevent hEvent) {
  constexpr int kPatience = 64;
  return in_context([&] {
    const bool is_pending = hEvent->timeline && hEvent->timeline->done < hEvent->mark;
    return is_pending && ++hEvent->queries < kPatience ? CUDA_ERROR_NOT_READY : cuEventSynchronize(hEvent);
  });
}
