// Streams whose work the host is capturing into a CUDA graph.
#pragma once

#include "backends/cuda/libraries.h"

namespace tops::cuda {

// Also true of the legacy default stream while a blocking stream is captured: it takes no work then.
bool is_captured(CUstream stream);

// Fails if the stream is captured, which the driver would answer by invalidating the capture.
void refuse_if_captured(CUstream stream, const char* what);

// A captured stream's graph. Fails if an error has invalidated the capture.
struct Capture {
  explicit Capture(CUstream stream);

  // Calls `ended` once the graph and all that was made from it are destroyed, and their launches are done.
  // That is on a thread of the driver's, which may not call the driver.
  void notify(void (*ended)(void*), void* context) const;

  cuuint64_t id = 0;  // no other capture of the process has it
  CUgraph graph = nullptr;
};

// During a capture, even another thread's, CUDA refuses calls that allocate or wait, since a graph that
// needed them would not repeat them. No graph needs those of the plugin, so this lifts the ban for the
// thread.
class RelaxedCapture {
 public:
  RelaxedCapture() { api().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { api().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace tops::cuda
