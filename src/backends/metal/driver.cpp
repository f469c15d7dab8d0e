#include "backends/metal/driver.h"

#include <cstring>

#include "backends/metal/queue.h"

namespace tops::metal {
namespace {

constexpr int32_t kDlpackMetal = 8;

const tops_host* core = nullptr;

template <class Body> tops_error* in_pool(Body body) noexcept {
  return guard(core->error, [&] {
    const AutoreleasePool pool;
    body();
  });
}

template <class T> void destroy(void* object) {
  const AutoreleasePool pool;
  delete static_cast<T*>(object);
}

const Event& event_at(void* event) { return *static_cast<Event*>(event); }

tops_error* open(int32_t* count) {
  return in_pool([&] { *count = Device::open_all(); });
}

tops_error* allocate_buffer(int32_t index, void* /*queue*/, int64_t bytes, void** memory) {
  return in_pool([&] { *memory = Device::at(index).new_buffer(bytes).leak(); });
}

// A command buffer holds its own references to what it uses.
void release_buffer(int32_t /*index*/, void* /*queue*/, void* memory) {
  const AutoreleasePool pool;
  NSObject::release(static_cast<Id>(memory));
}

// Metal has no default queue, so null gets a new one.
tops_error* queue_wrap(int32_t index, void* native, void** queue) {
  return in_pool([&] { *queue = new Queue(Device::at(index), static_cast<Id>(native)); });
}

tops_error* queue_create(int32_t index, void** queue) { return queue_wrap(index, nullptr, queue); }

// If it cannot commit now, the next wait will.
void* queue_native(void* queue) {
  try {
    const AutoreleasePool pool;
    queue_at(queue).share();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
  return queue_at(queue).handle();
}

tops_error* queue_wait(void* queue) {
  return in_pool([&] { queue_at(queue).wait(); });
}

tops_error* queue_wait_event(void* queue, void* event) {
  return in_pool([&] { queue_at(queue).wait_for(event_at(event)); });
}

tops_error* event_record(void* queue, void** event) {
  return in_pool([&] { *event = new Event(queue_at(queue).record()); });
}

tops_error* event_query(void* event, int32_t* done) {
  return in_pool([&] { *done = event_at(event).is_done() ? 1 : 0; });
}

tops_error* event_wait(void* event) {
  return in_pool([&] { event_at(event).wait(); });
}

// Memory is unified, so a transfer is the CPU's own copy, once the queue has got that far.
tops_error* upload(void* queue, void* memory, int64_t offset, const void* host, int64_t bytes) {
  return in_pool([&] {
    queue_at(queue).drain();
    std::memcpy(host_address(memory, offset), host, bytes);
  });
}

tops_error* download(void* queue, void* host, void* memory, int64_t offset, int64_t bytes) {
  return in_pool([&] {
    queue_at(queue).drain();
    std::memcpy(host, host_address(memory, offset), bytes);
  });
}

}  // namespace

tops_driver make_driver(const tops_host* host) {
  core = host;
  return {.size = sizeof(tops_driver),
          .flags = TOPS_DRIVER_HANDLES | TOPS_DRIVER_FLUSHES_SUBNORMALS,
          .device_type = "metal",
          .dlpack_device_type = kDlpackMetal,
          .open = open,
          .allocate = allocate_buffer,
          .release = release_buffer,
          .queue_create = queue_create,
          .queue_wrap = queue_wrap,
          .queue_native = queue_native,
          .queue_wait = queue_wait,
          .queue_wait_event = queue_wait_event,
          .queue_release = destroy<Queue>,
          .event_record = event_record,
          .event_query = event_query,
          .event_wait = event_wait,
          .event_release = destroy<Event>,
          .upload = upload,
          .download = download,
          .allocate_pinned = nullptr,
          .release_pinned = nullptr,
          .library_at = nullptr,
          .memory_used = nullptr,
          .queue_is_captured = nullptr,
          .capture_notify = nullptr};
}

}  // namespace tops::metal
