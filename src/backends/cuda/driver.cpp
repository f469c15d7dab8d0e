#include "backends/cuda/driver.h"

#include <memory>

#include "backends/cuda/queue.h"
#include "base/error.h"

namespace tops::cuda {
namespace {

constexpr int32_t kDlpackCuda = 2;

const tops_host* core = nullptr;

struct Event {
  Device& device;
  CUevent handle;
};

Event& event_at(void* event) { return *static_cast<Event*>(event); }

template <class Body> tops_error* on(Device& device, Body body) noexcept {
  return guard(core->error, [&] {
    const Device::Use use(device);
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

tops_error* allocate(int32_t index, void* queue, int64_t bytes, void** memory) {
  Device& device = Device::at(index);
  return on(device, [&] {
    const CUdeviceptr pointer =
        queue != nullptr ? device.allocate(bytes, queue_at(queue).stream) : device.allocate_now(bytes);
    *memory = reinterpret_cast<void*>(pointer);  // NOLINT(performance-no-int-to-ptr)
  });
}

// None of our own work still uses memory that is released with no queue. But a library that got it through
// DLPack may drop it with work still queued, which is most often on the default stream.
void release(int32_t index, void* queue, void* memory) {
  release_on(Device::at(index), [&] {
    api().cuMemFreeAsync(device_pointer(memory),
                         queue != nullptr ? queue_at(queue).stream : CU_STREAM_LEGACY);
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

tops_error* queue_wait_event(void* queue, void* event) {
  return on(queue_at(queue).device, [&] {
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
    std::unique_ptr<Event, void (*)(void*)> made(new Event{device, device.take_event()}, event_release);
    check(api().cuEventRecord(made->handle, queue_at(queue).stream), "recording an event");
    *event = made.release();
  });
}

tops_error* event_query(void* event, int32_t* done) {
  return on(event_at(event).device, [&] {
    const CUresult result = api().cuEventQuery(event_at(event).handle);
    if (result != CUDA_ERROR_NOT_READY) check(result, "running queued work");
    *done = result == CUDA_SUCCESS ? 1 : 0;
  });
}

tops_error* event_wait(void* event) {
  return on(event_at(event).device,
            [&] { check(api().cuEventSynchronize(event_at(event).handle), "running queued work"); });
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
          .release_pinned = release_pinned};
}

}  // namespace tops::cuda
