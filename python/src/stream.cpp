#include "stream.h"

#include <limits>
#include <map>
#include <vector>

#include "gil.h"
#include "signals.h"
#include "tensor.h"
#include "values.h"

namespace tops::python {
namespace {

const tops_device* cpu() {
  static const tops_device* const device = read_device(nb::str("cpu"));
  return device;
}

// Releasing waits for queued work, whose end may need the lock to let a Python array go.
void release(tops_stream* stream) {
  PyThreadState* state = PyEval_SaveThread();
  tops_stream_release(stream);
  take_gil(state);
}

// Every stream that is not the CPU's, while it lasts. Never destroyed, like the next.
std::vector<std::weak_ptr<tops_stream>>& queues() {
  static auto* const streams = new std::vector<std::weak_ptr<tops_stream>>;
  return *streams;
}

Stream create(tops_stream_options options) {
  options.size = sizeof options;
  options.progress = handle_signals;
  tops_stream* stream = nullptr;
  check(tops_stream_create(&options, &stream));
  Stream made = {{stream, release}};
  if (!is_cpu(options.device)) {
    std::erase_if(queues(), [](const auto& queue) { return queue.expired(); });
    queues().emplace_back(made.handle);
  }
  return made;
}

// Never destroyed: at exit the drivers may be gone already.
std::map<const tops_device*, Stream>& defaults() {
  static auto* const streams = new std::map<const tops_device*, Stream>;
  return *streams;
}

std::vector<Stream> streams_of(const tops_device* device) {
  std::vector<Stream> found;
  for (const auto& queue : queues()) {
    Stream stream = {queue.lock()};
    if (stream.handle && tops_stream_device(stream.handle.get()) == device)
      found.push_back(std::move(stream));
  }
  return found;
}

tops_stream* wrap(const tops_device* device, void* native) {
  const tops_stream_options options = {sizeof options, 0, device,  nullptr, nullptr,
                                       native,         1, nullptr, nullptr};
  tops_stream* stream = nullptr;
  check(tops_stream_create(&options, &stream));
  return stream;
}

// Never released, since that would wait for a stream which its owner may have destroyed by then.
tops_stream* foreign_stream(const tops_device* device, void* native) {
  static auto* const streams = new std::map<std::pair<const tops_device*, void*>, tops_stream*>;
  tops_stream*& stream = (*streams)[{device, native}];
  if (stream == nullptr) stream = wrap(device, native);
  return stream;
}

int32_t read_threads(nb::handle count) {
  if (count.is_none()) return 0;
  const int64_t threads = read_integer(count);
  if (threads < 1 || threads > std::numeric_limits<int32_t>::max()) {
    fail(TOPS_ERROR_ARGUMENT,
         std::to_string(threads) + " is not a number of threads; give at least 1, or None");
  }
  return static_cast<int32_t>(threads);
}

void set_num_threads(nb::handle count) {
  tops_stream_options options{};
  options.threads = read_threads(count);
  Stream stream = create(options);
  std::swap(defaults()[cpu()], stream);
}

void construct(Stream* self, nb::handle device, nb::handle threads, nb::handle native) {
  tops_stream_options options{};
  options.device = read_device(device);
  options.threads = read_threads(threads);
  if (!native.is_none()) {
    options.native = reinterpret_cast<void*>(read_integer(native));  // NOLINT(performance-no-int-to-ptr)
    options.wrap_native = 1;
  }
  new (self) Stream(create(options));
}

nb::tuple reduce(nb::handle self) {
  const tops_stream* stream = nb::cast<const Stream&>(self).handle.get();
  if (!is_cpu(tops_stream_device(stream)))
    throw nb::type_error("cannot pickle a stream of a device: its queue belongs to this process");
  const nb::object partial = nb::module_::import_("functools").attr("partial");
  return nb::make_tuple(partial(self.type(), nb::arg("threads") = tops_stream_threads(stream)), nb::tuple());
}

}  // namespace

bool is_cpu(const tops_device* device) { return device == nullptr || device == cpu(); }

Stream default_stream(const tops_device* device) {
  Stream& stream = defaults()[device != nullptr ? device : cpu()];
  if (!stream.handle) {
    tops_stream_options options{};
    options.device = device;
    options.wrap_native = is_cpu(device) ? 0 : 1;
    stream = create(options);
  }
  return stream;
}

void wait_for(const Stream& stream) {
  without_gil([&] { return tops_stream_wait(stream.handle.get()); });
}

void wait_for_device(const tops_device* device) {
  for (const Stream& stream : streams_of(device)) wait_for(stream);
}

void make_stream_wait(const tops_device* device, void* native) {
  for (const Stream& stream : streams_of(device)) make_stream_wait(stream.handle.get(), native);
}

void make_stream_wait(tops_stream* stream, void* native) {
  if (tops_stream_native(stream) == native) return;
  tops_event* event = nullptr;
  check(tops_event_record(stream, &event));
  const std::unique_ptr<tops_event, decltype(&tops_event_release)> owner(event, tops_event_release);
  tops_stream* theirs = foreign_stream(tops_stream_device(stream), native);
  // If theirs is being captured, the host waits.
  without_gil([&] { return tops_stream_wait_event(theirs, event); });
}

Stream find_stream(const tops_device* device, void* native) {
  for (const Stream& stream : streams_of(device)) {
    if (tops_stream_native(stream.handle.get()) == native) return stream;
  }
  return {};
}

Stream unlisted_stream(const tops_device* device, void* native) { return {{wrap(device, native), release}}; }

void bind_streams(nb::module_& module) {
  note_main_thread();
  nb::class_<Stream> type(module, "Stream",
                          "Where an op runs: a device's queue, or a number of CPU threads.");
  type.attr("__module__") = "tensorops";  // which pickles name
  type.def("__init__", construct, nb::arg("device") = "cpu", nb::kw_only(), nb::arg("threads") = nb::none(),
           nb::arg("native") = nb::none(),
           "`native` is the address of a stream of the device's own to queue on.")
      .def_prop_ro("device",
                   [](const Stream& self) { return device_name(tops_stream_device(self.handle.get())); })
      .def_prop_ro("threads", [](const Stream& self) { return tops_stream_threads(self.handle.get()); })
      .def_prop_ro("native",
                   [](const Stream& self) {
                     return reinterpret_cast<intptr_t>(tops_stream_native(self.handle.get()));
                   })
      // A second queue would not keep the order of the first, so a copy is the stream itself.
      .def("__copy__", [](nb::object self) { return self; })
      .def("__deepcopy__", [](nb::object self, nb::handle) { return self; })
      .def("__reduce__", reduce)
      .def("wait", wait_for, "Blocks until the queued work is done, and raises any error that it met.");
  module.def(
      "default_stream", [](nb::handle device) { return default_stream(read_device(device)); },
      nb::arg("device") = "cpu", "The stream of the calls on this device that name none.");
  module.def("set_num_threads", set_num_threads, nb::arg("count").none(),
             "Sets the threads of CPU calls that name no stream; None restores the default. Other libraries "
             "are not affected.");
  module.def(
      "get_num_threads", [] { return tops_stream_threads(default_stream(nullptr).handle.get()); },
      "The threads of CPU calls that name no stream.");
}

}  // namespace tops::python
