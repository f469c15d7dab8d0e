#include "stream.h"

#include <limits>
#include <map>

#include "gil.h"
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

Stream create(tops_stream_options options) {
  options.size = sizeof options;
  tops_stream* stream = nullptr;
  check(tops_stream_create(&options, &stream));
  return {{stream, release}};
}

// Never destroyed: at exit the drivers may be gone already.
std::map<const tops_device*, Stream>& defaults() {
  static auto* const streams = new std::map<const tops_device*, Stream>;
  return *streams;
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

void bind_streams(nb::module_& module) {
  nb::class_<Stream>(module, "Stream", "Where an op runs: a device's queue, or a number of CPU threads.")
      .def("__init__", construct, nb::arg("device") = "cpu", nb::kw_only(), nb::arg("threads") = nb::none(),
           nb::arg("native") = nb::none(),
           "`native` is the address of a stream of the device's own to queue on.")
      .def_prop_ro("device",
                   [](const Stream& self) { return tops_device_name(tops_stream_device(self.handle.get())); })
      .def_prop_ro("threads", [](const Stream& self) { return tops_stream_threads(self.handle.get()); })
      .def_prop_ro("native",
                   [](const Stream& self) {
                     return reinterpret_cast<intptr_t>(tops_stream_native(self.handle.get()));
                   })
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
