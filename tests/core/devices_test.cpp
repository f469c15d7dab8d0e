// Devices, through a mock that does no work until something waits for it.
#include <dlfcn.h>
#include <dlpack/dlpack.h>

#include "support/api.h"
#include "support/plugins/mock_device.h"

namespace tops::test {
namespace {

using Event = Owned<tops_event, tops_event_release>;

const tops_device* device(const char* name) {
  const tops_device* found = nullptr;
  check(tops_device_find(name, &found));
  return found;
}

Event record(const Stream& stream) {
  tops_event* event = nullptr;
  check(tops_event_record(stream.get(), &event));
  return Event(event);
}

bool is_done(const Event& event) {
  int32_t done = 0;
  check(tops_event_query(event.get(), &done));
  return done != 0;
}

// Every test must leave nothing behind, and touch no memory that it should not.
class Mock {
 public:
  Mock() = default;
  Mock(const Mock&) = delete;
  Mock& operator=(const Mock&) = delete;
  ~Mock() {
    stream = Stream();
    CHECK(state.violations == 0);
    CHECK((state.live_bytes == 0 && state.live_queues == 0 && state.live_events == 0 && state.queued == 0));
    state.limit_bytes = MockState().limit_bytes;
  }

 protected:
  Tensor on_device(const Tensor& x, const tops_device* where = nullptr) const {
    return copy.forward({x}, {Tensor::create(x.dtype(), x.shape(), where ? where : first)})[0];
  }
  Floats fetch(const Tensor& x) const { return values(copy.forward({x})[0]); }

  const tops_device* first = device("mock");
  const tops_device* second = device("mock:1");
  MockState& state = *static_cast<MockState*>(
      dlsym(dlopen(BINARY_FOLDER "/plugins/mock_device.so", RTLD_NOW), "mock_state"));
  Command copy{"copy"};
  Command add{"add"};
  Stream stream{1, first};
};

TEST_CASE_METHOD(Mock, "devices are found by name") {
  CHECK(device("mock:0") == first);
  CHECK(std::string(tops_device_name(second)) == "mock:1");
  CHECK(state.opens == 1);
  CHECK(device("cpu") == tops_stream_device(nullptr));
  CHECK(tops_stream_device(stream.get()) == first);
  CHECK_REFUSED(device("mock:2"), NOT_FOUND, "mock:2", "found 2");
  CHECK_REFUSED(device("mock:-1"), ARGUMENT, "index");
  CHECK_REFUSED(device("mok"), NOT_FOUND, "did you mean 'mock'");
  CHECK_REFUSED(device("absent"), DEVICE, "no such hardware here");
}

TEST_CASE_METHOD(Mock, "data never changes device unasked") {
  const Tensor x = on_device(floats({1}));
  CHECK_REFUSED(add.forward({x, x}), DEVICE, "input 'x' is on mock:0 but the stream is on cpu");
  CHECK_REFUSED(add.forward({x, floats({1})}, {}, stream), DEVICE, "input 'y' is on cpu");
  CHECK_REFUSED(add.forward({x, x}, {on_device(x, second)}, stream), DEVICE, "output 'out' is on mock:1");
  CHECK_REFUSED(Command("add", {}, "mock").forward({floats({1}), floats({1})}), DEVICE,
                "backend 'mock' is for mock");
  CHECK_REFUSED(Command("probe_any").forward({x}, {on_device(x)}, stream), UNSUPPORTED, "no backend",
                "mock:0");
}

TEST_CASE_METHOD(Mock, "queued work keeps its tensors alive") {
  Floats memory = {1, 2};
  int releases = 0;
  const tops_wrap_options options = {
      sizeof(options), 1, nullptr, 0, [](void* count) { ++*static_cast<int*>(count); }, &releases};
  Tensor x = copy.forward({Tensor::wrap(memory.data(), TOPS_FLOAT32, {2}, {}, &options)}, {}, stream)[0];
  CHECK(tops_tensor_device(x.get()) == first);
  for (int i = 0; i < 3; ++i) x = add.forward({x, Tensor::scalar_int(10)}, {}, stream)[0];
  const Tensor result = copy.forward({x}, {filled({2}, 0)}, stream)[0];
  x = {};
  CHECK(values(result) == Floats{0, 0});
  CHECK((releases == 0 && state.live_bytes == 32));
  stream.wait();
  CHECK(values(result) == Floats{31, 32});
  CHECK((releases == 1 && state.live_bytes == 0));
}

TEST_CASE_METHOD(Mock, "finished work lets go of its tensors without a wait") {
  add.forward({on_device(counting({100})), Tensor::scalar_int(1)}, {}, stream);
  check(tops_event_wait(record(stream).get()));
  const Tensor x = copy.forward({floats({1})}, {}, stream)[0];
  CHECK(state.live_bytes == 4);
}

TEST_CASE_METHOD(Mock, "events order streams") {
  const Stream other(1, first);
  const Tensor x = copy.forward({floats({1, 2})}, {}, stream)[0];
  const Event event = record(stream);
  check(tops_stream_wait_event(other.get(), event.get()));
  const Tensor sum = add.forward({x, x}, {}, other)[0];
  CHECK(!is_done(event));
  other.wait();
  CHECK(is_done(event));
  CHECK(fetch(sum) == Floats{2, 4});

  const Tensor host = copy.forward({sum}, {filled({2}, 0)}, stream)[0];
  check(tops_stream_wait_event(nullptr, record(stream).get()));
  CHECK(values(host) == Floats{2, 4});
}

TEST_CASE_METHOD(Mock, "a stream may wrap a native one, and its release waits") {
  int native = 0;
  Stream wrapped({sizeof(tops_stream_options), 0, first, nullptr, nullptr, &native, 1, nullptr, nullptr});
  CHECK(tops_stream_native(wrapped.get()) == &native);
  CHECK(tops_stream_native(stream.get()) == &state);
  const Tensor host = copy.forward({on_device(floats({5}))}, {floats({0})}, wrapped)[0];
  wrapped = Stream();
  CHECK(values(host) == Floats{5});
}

TEST_CASE_METHOD(Mock, "copy crosses devices with any strides and types, on any stream") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Stream host(1);
  const Stream other(1, second);
  const std::vector<const tops_device*> devices = {device("cpu"), first, second};
  for (const Stream* on : {&host, &std::as_const(stream), &other}) {
    for (int variant = 0; variant < 9 * 16; ++variant) {
      CAPTURE(variant, tops_device_name(tops_stream_device(on->get())));
      const auto has = [&](int bit) { return ((variant / 9) & bit) != 0; };
      const Tensor whole = on_device(counting({3, 3}), devices[variant % 3]);
      Tensor from = whole.slice(0, has(1) ? 2 : 1, 3);
      if (has(2)) from = from.flip(1);
      const tops_dtype dtype = has(4) ? TOPS_FLOAT64 : TOPS_FLOAT32;
      const Tensor frame = Tensor::create(dtype, {3, 3}, devices[variant / 3 % 3]);
      const Tensor to = (has(8) ? frame.permute({1, 0}) : frame).slice(0, 1, 3);
      copy.forward({from}, {to}, *on);
      on->wait();
      Floats expected = has(1) ? Floats{6, 7, 8, 6, 7, 8} : Floats{3, 4, 5, 6, 7, 8};
      if (has(2)) expected = values(floats(expected).reshape({2, 3}).flip(1));
      REQUIRE(values(copy.forward({to}, {filled({2, 3}, 0)})[0]) == expected);
    }
  }
}

TEST_CASE_METHOD(Mock, "a step on the host waits for the queued work before it") {
  const Tensor host = copy.forward({on_device(floats({1, 2}))}, {filled({2}, 0)}, stream)[0];
  const Tensor back = copy.forward({host.flip(0)}, {}, stream)[0];
  stream.wait();
  CHECK(fetch(back) == Floats{2, 1});
}

TEST_CASE_METHOD(Mock, "gradients accumulate on a device, and cross back with copy") {
  const Tensor g = on_device(floats({1, 2}));
  const Tensor total = on_device(floats({10, 20}));
  add.backward({g}, {g, g}, {}, 0, {total, total}, stream, 3);
  const Tensor x = floats({0, 0});
  const Tensor created = copy.backward({total}, {x}, {}, 1, {}, stream)[0];
  const Tensor added = copy.backward({total}, {x}, {}, 0, {floats({100, 200})}, stream, 1)[0];
  stream.wait();
  CHECK(values(created) == Floats{12, 24});
  CHECK(values(added) == Floats{112, 224});
}

TEST_CASE_METHOD(Mock, "views of a handle move its offset, and overlap goes by handle") {
  const Tensor x = on_device(counting({4}));
  const Tensor upper = x.slice(0, 2, 4);
  CHECK(tops_tensor_data(upper.get()) == tops_tensor_data(x.get()));
  CHECK(tops_tensor_byte_offset(upper.get()) == 8);
  CHECK_REFUSED(add.forward({x.slice(0, 1, 3), upper}, {upper}, stream), OVERLAP, "input 'x'");
  add.forward({x.slice(0, 0, 2), upper}, {upper}, stream);
  stream.wait();
  CHECK(fetch(x) == Floats{0, 1, 2, 4});

  DLManagedTensorVersioned* managed = nullptr;
  check(tops_tensor_to_dlpack(on_device(x, second).slice(0, 3, 4).get(), &managed));
  const DLTensor& exported = managed->dl_tensor;
  CHECK((exported.device.device_type == kDLExtDev && exported.device.device_id == 1 &&
         exported.byte_offset == 12));
  CHECK(fetch(Tensor::make(tops_tensor_from_dlpack, managed)) == Floats{4});
}

TEST_CASE_METHOD(Mock, "a full device is an error that can be recovered from") {
  state.limit_bytes = 1000;
  const Tensor x = on_device(counting({100}));
  for (int i = 0; i < 5; ++i) add.forward({x, x}, {}, stream);  // each result is dropped while still queued
  const Tensor kept = add.forward({x, x}, {}, stream)[0];
  CHECK_REFUSED(add.forward({x, x}, {}, stream), MEMORY, "add: the mock is full");
  CHECK_REFUSED(Tensor::create(TOPS_FLOAT32, {100}, first), MEMORY, "full");
  add.forward({x, kept}, {kept}, stream);
  stream.wait();
  CHECK(fetch(kept)[99] == 297);
}

TEST_CASE_METHOD(Mock, "a device fault surfaces at the next wait") {
  const Tensor x = on_device(floats({1}));
  state.fault = true;
  add.forward({x, x}, {x}, stream);
  CHECK_REFUSED(stream.wait(), DEVICE, "faulted");
  stream.wait();
}

}  // namespace
}  // namespace tops::test
