#include "backends/cuda/capture.h"

#include <atomic>
#include <memory>

#include "base/error.h"

namespace tops::cuda {

bool is_captured(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = api().cuStreamIsCapturing(stream, &status);
  return result == CUDA_SUCCESS ? status != CU_STREAM_CAPTURE_STATUS_NONE
                                : result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

void refuse_if_captured(CUstream stream, const char* what) {
  if (is_captured(stream)) fail(TOPS_ERROR_DEVICE, what, " while it is being captured into a CUDA graph");
}

Capture::Capture(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  constexpr const char* kDoing = "asking about a stream's capture";
  check(api().get_capture_info(stream, &status, &id, &graph, nullptr, nullptr), kDoing);
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) check(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, kDoing);
}

// An object that no graph has taken is destroyed too, and that must not reach the caller.
void Capture::notify(void (*ended)(void*), void* context) const {
  struct Callback {
    std::atomic<void (*)(void*)> function;
    void* context;
  };
  const auto run = [](void* pointer) {
    const std::unique_ptr<Callback> callback(static_cast<Callback*>(pointer));
    if (const auto function = callback->function.load()) function(callback->context);
  };
  constexpr const char* kDoing = "tying memory to a graph";
  auto owner = std::make_unique<Callback>(nullptr, context);
  CUuserObject object = nullptr;
  check(api().cuUserObjectCreate(&object, owner.get(), run, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC), kDoing);
  Callback& callback = *owner.release();
  const CUresult result = api().cuGraphRetainUserObject(graph, object, 1, 0);
  if (result == CUDA_SUCCESS) callback.function = ended;
  api().cuUserObjectRelease(object, 1);
  check(result, kDoing);
}

}  // namespace tops::cuda
