// Streams and events.
#include <tensorops/tensorops.h>

#include "barrier.h"
#include "core/sized.h"
#include "core/stream.h"

using namespace tops;

namespace {

tops_stream& running(tops_stream* stream) {
  if (stream != nullptr && stream->graph() != nullptr) {
    fail(TOPS_ERROR_ARGUMENT, "a graph's stream only records, so it has no waits or events");
  }
  return stream_or_default(stream);
}

// It may run in a signal handler, so where it succeeds it touches nothing but the flag.
tops_error* set_cancelled(tops_stream* stream, bool cancelled) {
  return guard(make_error, [&] {
    if (stream == nullptr) fail(TOPS_ERROR_ARGUMENT, "the null stream is shared, so make a stream to cancel");
    if (stream->graph() != nullptr)
      fail(TOPS_ERROR_ARGUMENT, "a graph's stream only records, so it cannot be cancelled");
    stream->set_cancelled(cancelled);
  });
}

}  // namespace

tops_error* tops_stream_create(const tops_stream_options* options, tops_stream** stream) {
  return api_result(stream, "stream", [&] { return new tops_stream(read_options(options)); });
}

void tops_stream_release(tops_stream* stream) {
  if (stream == nullptr || stream->graph() != nullptr) return;
  const Ref<tops_stream> dropped(stream);
  const OwnedError unreported(api([&] { stream->wait(); }));
}

const tops_device* tops_stream_device(const tops_stream* stream) {
  return stream ? &stream->device() : &kCpu;
}

int32_t tops_stream_threads(const tops_stream* stream) {
  return api_getter([&] { return (stream ? *stream : default_stream()).threads().count; });
}

void* tops_stream_native(const tops_stream* stream) { return stream ? stream->native() : nullptr; }

tops_error* tops_stream_wait(tops_stream* stream) {
  return api([&] { running(stream).wait(); });
}

tops_error* tops_stream_record_use(tops_stream* stream, const tops_tensor* tensor) {
  return api([&] { running(stream).record_use(require(tensor, "tensor")); });
}

tops_error* tops_stream_cancel(tops_stream* stream) { return set_cancelled(stream, true); }

tops_error* tops_stream_resume(tops_stream* stream) { return set_cancelled(stream, false); }

tops_error* tops_event_record(tops_stream* stream, tops_event** event) {
  return api_result(event, "event", [&] {
    const tops_stream& on = running(stream);
    auto* made = new tops_event(on.device(), on.queue());
    made->faults = on.faults();
    return made;
  });
}

void tops_event_release(tops_event* event) { delete event; }

tops_error* tops_event_query(const tops_event* event, int32_t* done) {
  return api_result(done, "done", [&] { return require(event, "event").done() ? 1 : 0; });
}

tops_error* tops_event_wait(const tops_event* event) {
  return api([&] { require(event, "event").wait(); });
}

tops_error* tops_stream_wait_event(tops_stream* stream, const tops_event* event) {
  return api([&] { running(stream).wait_for(require(event, "event")); });
}
