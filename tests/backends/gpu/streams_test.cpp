// Devices, streams, events and memory. These run on the emulator and on a real card alike.
#include <dlpack/dlpack.h>

#include <future>

#include "backends/gpu/support.h"

namespace tops::test {
namespace {

// Keeps a real card's stream busy, so that what follows is still queued when the call returns.
Tensor slowly_plus(int count, Tensor x, const Stream& stream) {
  while (count-- > 0) x = plus_one(x, stream);
  return x;
}

}  // namespace

TEST_CASE("queued work keeps its tensors alive") {
  const Stream stream(0, device());
  const Tensor result = slowly_plus(50, copy_to(device(), counting({3000}), stream), stream);
  CHECK(fetch(result, stream) == values(counting({3000}, 50)));
}

TEST_CASE("an event orders two streams", "[event]") {
  const Stream first(0, device());
  const Stream second(0, device());
  const Tensor x = copy_to(device(), counting({3000}), first);
  first.wait();
  for (int step = 0; step < 50; ++step) Command("add").forward({x, Tensor::scalar_int(1)}, {x}, first);
  tops_event* event = nullptr;
  check(tops_event_record(first.get(), &event));
  const Owned<tops_event, tops_event_release> owner(event);
  check(tops_stream_wait_event(second.get(), event));
  CHECK(fetch(x, second) == values(counting({3000}, 50)));
  int32_t done = 0;
  check(tops_event_query(event, &done));
  CHECK(done == 1);
}

TEST_CASE("a wrapped stream shares its owner's order") {
  const Stream owner(0, device());
  const Tensor x = copy_to(device(), counting({3000}), owner);
  for (int step = 0; step < 50; ++step) Command("add").forward({x, Tensor::scalar_int(1)}, {x}, owner);
  CHECK(fetch(x, wrap_stream(device(), tops_stream_native(owner.get()))) == values(counting({3000}, 50)));
}

TEST_CASE("two devices work side by side, and data moves only when asked") {
  const tops_device* other = second_device();
  const Stream here(0, device());
  const Stream there(0, other);
  CHECK_REFUSED(wrap_stream(other, tops_stream_native(here.get())), ARGUMENT, "to wrap");
  const Tensor x = plus_one(copy_to(device(), counting({4}), here), here);
  here.wait();
  CHECK_REFUSED(plus_one(x, there), DEVICE, ":0", ":1");
  CHECK(fetch(plus_one(copy_to(other, x.flip(0), there), there), there) == Floats{5, 4, 3, 2});
}

TEST_CASE("a device that is not there is an error") { CHECK_REFUSED(device(99), NOT_FOUND, ":99"); }

TEST_CASE("pinned memory goes both ways") {
  const Stream stream(0, device());
  const Shape shape = {1000};
  const Tensor pinned = Tensor::make(tops_tensor_create_pinned, device(), TOPS_FLOAT32, 1, shape.data());
  Command("copy").forward({counting(shape)}, {pinned});
  Command("copy").forward({plus_one(copy_to(device(), pinned, stream), stream)}, {pinned}, stream);
  stream.wait();
  CHECK(values(pinned) == values(counting(shape, 1)));
}

TEST_CASE("running out of memory is an error, and the next call works", "[memory]") {
  const Stream stream(0, device());
  const Tensor x = copy_to(device(), counting({1}), stream);
  const Shape huge = {int64_t{1} << 40};
  CHECK_REFUSED(Tensor::create(TOPS_FLOAT32, huge, device()), MEMORY, "4398046511104 bytes");
  CHECK_REFUSED(plus_one(x.broadcast(huge), stream), MEMORY, "4398046511104 bytes");
  CHECK(fetch(plus_one(x, stream), stream) == Floats{1});
}

TEST_CASE("an index out of range is reported at the next wait, once") {
  NEEDS_DTYPE(TOPS_INT64);
  const Stream stream(0, device());
  const auto up = [&](const Tensor& x) { return copy_to(device(), x, stream); };
  const Tensor base = up(counting({4, 2}));
  Command("knn", {int_attr("k", 1)})
      .backward({up(filled({1, 1}, 1))}, {up(counting({1, 2})), base},
                {up(filled({1, 1}, 1)), up(Tensor::of<int64_t>({1, 1}, {1 << 30}))}, 0b11, {}, stream);
  CHECK_REFUSED(stream.wait(), ARGUMENT, "out of range");
  CHECK(fetch(base, stream) == values(counting({4, 2})));
}

TEST_CASE("DLPack names the device") {
  const Stream stream(0, device());
  const Tensor x = copy_to(device(), counting({3}), stream);
  DLManagedTensorVersioned* managed = nullptr;
  check(tops_tensor_to_dlpack(x.get(), &managed));
  CHECK(managed->dl_tensor.device.device_type == (device_type() == "cuda" ? kDLCUDA : kDLMetal));
  CHECK(managed->dl_tensor.device.device_id == 0);
  CHECK(fetch(Tensor::make(tops_tensor_from_dlpack, managed), stream) == Floats{0, 1, 2});
}

TEST_CASE("threads share a device and a stream") {
  const Stream shared(0, device());
  std::vector<std::future<Floats>> results(6);
  for (size_t n = 0; n < results.size(); ++n) {
    results[n] = std::async(std::launch::async, [&shared, n] {
      const Stream own(0, device());
      const Stream& stream = n % 2 == 0 ? shared : own;
      return fetch(slowly_plus(20, copy_to(device(), filled({100}, n), stream), stream), stream);
    });
  }
  for (size_t n = 0; n < results.size(); ++n) CHECK(results[n].get() == Floats(100, n + 20));
}

}  // namespace tops::test
