// The emulated driver's streams and events. With EMULATOR_DROP_WAITS, a stream never waits for an event.
#include <cstdlib>

#include "backends/cuda/emulator/state.h"

struct CUevent_st {
  CUcontext context;
  std::shared_ptr<emulator::Timeline> timeline = {};
  uint64_t mark = 0;
  std::shared_ptr<emulator::Capture> capture = {};  // in which it was last recorded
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

namespace {

// For a call that asks how far a stream or an event has come.
CUresult check_observable(const std::shared_ptr<Capture>& capture, CUresult if_captured) {
  return capture ? capture->invalidate(if_captured) : check_unsafe_call();
}

CUresult synchronise(Timeline& timeline, uint64_t mark) {
  const CUresult result = timeline.run_to(mark);
  timeline.context->pool.trim_to(timeline.context->pool.threshold);
  return result;
}

CUresult wait_in_capture(const std::shared_ptr<Timeline>& waiter, const CUevent_st& event) {
  if (!event.capture) return waiter->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  if (!event.capture->graph) return CUDA_ERROR_INVALID_VALUE;  // its capture is over
  if (waiter == waiter->context->legacy.timeline)
    return event.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!waiter->capture) {
    waiter->capture = event.capture;
    waiter->is_joined = true;
    event.capture->forks.push_back(waiter);
  }
  if (waiter->capture != event.capture) return waiter->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE);
  if (waiter != event.timeline) event.timeline->is_joined = true;
  return CUDA_SUCCESS;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// A blocking stream's work would be ordered with the default stream's, which is not emulated.
CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) {
  return in_context([&] {
    *phStream = new CUstream_st{std::make_shared<Timeline>(Timeline{current_context()})};
    (*phStream)->timeline->is_blocking = Flags != CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream hStream) {
  const std::lock_guard lock(driver_mutex());
  const std::unique_ptr<CUstream_st> stream(hStream);
  return stream->timeline->run_to(stream->timeline->mark());
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext* pctx) {
  return in_context([&] {
    *pctx = timeline_of(hStream)->context;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    ++emulator_calls.synchronises;
    const CUresult allowed =
        check_observable(timeline_of(hStream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return allowed != CUDA_SUCCESS ? allowed : synchronise(timeline, timeline.mark());
  });
}

CUresult cuStreamQuery(CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    ++emulator_calls.queries;
    const CUresult allowed =
        check_observable(timeline_of(hStream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return allowed != CUDA_SUCCESS || timeline.work.empty() ? allowed : CUDA_ERROR_NOT_READY;
  });
}

// The wait is for the event as it is now, whatever becomes of it.
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned /*Flags*/) {
  return on_stream(hStream, [&](Timeline& timeline) {
    if (!hEvent->timeline) return CUDA_SUCCESS;
    if (hEvent->capture || timeline_of(hStream)->capture)
      return wait_in_capture(timeline_of(hStream), *hEvent);
    if (std::getenv("EMULATOR_DROP_WAITS") == nullptr)
      timeline.work.emplace_back([event = *hEvent] { return event.timeline->run_to(event.mark); });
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
  const std::lock_guard lock(driver_mutex());
  delete hEvent;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    if (hEvent->context != timeline.context) return CUDA_ERROR_INVALID_HANDLE;
    ++emulator_calls.event_records;
    *hEvent = {timeline.context, timeline_of(hStream), timeline.mark(), timeline_of(hStream)->capture};
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent hEvent) {
  return in_context([&] {
    ++emulator_calls.synchronises;
    const CUresult allowed = check_observable(hEvent->capture, CUDA_ERROR_CAPTURED_EVENT);
    return allowed != CUDA_SUCCESS || !hEvent->timeline ? allowed
                                                        : synchronise(*hEvent->timeline, hEvent->mark);
  });
}

// A caller that keeps asking gets there in the end.
CUresult cuEventQuery(CUevent hEvent) {
  constexpr int kPatience = 64;
  return in_context([&] {
    ++emulator_calls.queries;
    const CUresult allowed = check_observable(hEvent->capture, CUDA_ERROR_CAPTURED_EVENT);
    if (allowed != CUDA_SUCCESS || !hEvent->timeline) return allowed;
    const bool is_pending = hEvent->timeline->done < hEvent->mark;
    return is_pending && ++hEvent->queries < kPatience ? CUDA_ERROR_NOT_READY
                                                       : hEvent->timeline->run_to(hEvent->mark);
  });
}
