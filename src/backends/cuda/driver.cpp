#include "backends/cuda/driver.h"

#include <memory>

#include "backends/cuda/library_list.h"
#include "backends/cuda/queue.h"
#include "base/error.h"

namespace tops::cuda {
namespace {

constexpr int32_t kDlpackCuda = 2;

const tops_host* core = nullptr;

struct Event {
  Device& device;
  CUevent handle;
  bool is_captured;  // it then marks a point in a graph, which no work reaches until that is launched
};

Event& event_at(void* event) { return *static_cast<Event*>(event); }

CUevent eager_event(void* event) {
  if (event_at(event).is_captured) {
    fail(TOPS_ERROR_DEVICE,
         "the event was recorded while its stream was being captured into a CUDA graph, so only a stream of "
         "that capture can wait for it");
  }
  return event_at(event).handle;
}

template <class Scope = Device::Use, class Body> tops_error* on(Device& device, Body body) noexcept {
  return guard(core->error, [&] {
    const Scope scope(device);
    body();
  });
}

// Releasing fails only where the context is lost or the process is ending, and then all is gone anyway.
template <class Body> void release_on(Device& device, Body body) noexcept {
  try {
    const Device::Use use(device);
    body();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

tops_error* open(int32_t* count) {
  return guard(core->error, [&] { *count = Device::open_all(); });
}

const ProgressRef& progress_of(void* queue) {
  static constinit const ProgressRef none;
  return queue != nullptr ? queue_at(queue).progress : none;
}

tops_error* allocate(int32_t index, void* queue, int64_t bytes, void** memory) {
  Device& device = Device::at(index);
  return on(device, [&] {
    const CUdeviceptr pointer = device.allocator().allocate(bytes, progress_of(queue));
    *memory = reinterpret_cast<void*>(pointer);  // NOLINT(performance-no-int-to-ptr)
  });
}

// With a queue it is a temporary, which the thread that allocated it releases.
void release(int32_t index, void* queue, void* memory) {
  Device& device = Device::at(index);
  release_on(device, [&] { device.allocator().release(device_pointer(memory), progress_of(queue)); });
}

tops_error* memory_used(int32_t index, void* queue, void* const* memory, int32_t count,
                        int32_t until_released) {
  Device& device = Device::at(index);
  return on<Device::Current>(device, [&] {
    if (queue != nullptr && !queue_at(queue).progress->is_same_on_all_threads())
      fail(TOPS_ERROR_UNSUPPORTED, "memory cannot be ordered behind the per-thread default stream");
    device.allocator().record_use(progress_of(queue), {memory, static_cast<size_t>(count)},
                                  until_released != 0);
  });
}

tops_error* allocate_pinned(int32_t index, int64_t bytes, void** memory) {
  return on(Device::at(index), [&] {
    check(api().cuMemHostAlloc(memory, bytes, CU_MEMHOSTALLOC_PORTABLE), "allocating pinned memory");
  });
}

void release_pinned(int32_t index, void* memory) {
  release_on(Device::at(index), [&] { api().cuMemFreeHost(memory); });
}

tops_error* queue_create(int32_t index, void** queue) {
  return on(Device::at(index), [&] { *queue = new Queue(Device::at(index)); });
}

tops_error* queue_wrap(int32_t index, void* native, void** queue) {
  return on(Device::at(index), [&] { *queue = new Queue(Device::at(index), static_cast<CUstream>(native)); });
}

void* queue_native(void* queue) { return queue_at(queue).stream; }

tops_error* queue_wait(void* queue) {
  return on(queue_at(queue).device, [&] { queue_at(queue).wait(); });
}

int32_t queue_is_captured(void* queue) {
  bool captured = false;
  release_on(queue_at(queue).device, [&] { captured = is_captured(queue_at(queue).stream); });
  return captured ? 1 : 0;
}

tops_error* capture_notify(void* queue, void (*ended)(void*), void* context) {
  return on(queue_at(queue).device, [&] { Capture(queue_at(queue).stream).notify(ended, context); });
}

tops_error* queue_wait_event(void* queue, void* event) {
  return on(queue_at(queue).device, [&] {
    // A graph cannot depend on work outside it, so that is finished before the graph can be launched.
    if (!event_at(event).is_captured && is_captured(queue_at(queue).stream))
      return check(api().cuEventSynchronize(event_at(event).handle), "running queued work");
    // The legacy default stream cannot join a capture.
    if (queue_at(queue).progress->stream == nullptr) eager_event(event);
    check(api().cuStreamWaitEvent(queue_at(queue).stream, event_at(event).handle, CU_EVENT_WAIT_DEFAULT),
          "queueing a wait for an event");
  });
}

void queue_release(void* queue) {
  std::unique_ptr<Queue> owner(&queue_at(queue));
  release_on(owner->device, [&] { owner.reset(); });
}

void event_release(void* event) {
  const std::unique_ptr<Event> owner(&event_at(event));
  release_on(owner->device, [&] { owner->device.give_back(owner->handle); });
}

tops_error* event_record(void* queue, void** event) {
  Device& device = queue_at(queue).device;
  return on(device, [&] {
    const bool captured = is_captured(queue_at(queue).stream);
    std::unique_ptr<Event, void (*)(void*)> made(new Event{device, device.take_event(), captured},
                                                 event_release);
    check(api().cuEventRecord(made->handle, queue_at(queue).stream), "recording an event");
    *event = made.release();
  });
}

tops_error* event_query(void* event, int32_t* done) {
  return on(event_at(event).device, [&] {
    const CUresult result = api().cuEventQuery(eager_event(event));
    if (result != CUDA_ERROR_NOT_READY) check(result, "running queued work");
    *done = result == CUDA_SUCCESS ? 1 : 0;
  });
}

tops_error* event_wait(void* event) {
  return on(event_at(event).device,
            [&] { check(api().cuEventSynchronize(eager_event(event)), "running queued work"); });
}

// The card copies pinned memory by itself. Other memory goes through the driver's pinned buffers, during the
// call.
tops_error* upload(void* queue, void* memory, int64_t offset, const void* host, int64_t bytes) {
  return on(queue_at(queue).device, [&] {
    check(api().cuMemcpyHtoDAsync(device_pointer(memory, offset), host, bytes, queue_at(queue).stream),
          "copying to the device");
  });
}

tops_error* download(void* queue, void* host, void* memory, int64_t offset, int64_t bytes) {
  return on(queue_at(queue).device, [&] {
    check(api().cuMemcpyDtoHAsync(host, device_pointer(memory, offset), bytes, queue_at(queue).stream),
          "copying from the device");
  });
}

}  // namespace

tops_driver make_driver(const tops_host* host) {
  core = host;
  return {.size = sizeof(tops_driver),
          .flags = 0,
          .device_type = "cuda",
          .dlpack_device_type = kDlpackCuda,
          .open = open,
          .allocate = allocate,
          .release = release,
          .queue_create = queue_create,
          .queue_wrap = queue_wrap,
          .queue_native = queue_native,
          .queue_wait = queue_wait,
          .queue_wait_event = queue_wait_event,
          .queue_release = queue_release,
          .event_record = event_record,
          .event_query = event_query,
          .event_wait = event_wait,
          .event_release = event_release,
          .upload = upload,
          .download = download,
          .allocate_pinned = allocate_pinned,
          .release_pinned = release_pinned,
          .library_at = library_at,
          .memory_used = memory_used,
          .queue_is_captured = queue_is_captured,
          .capture_notify = capture_notify};
}

}  // namespace tops::cuda
