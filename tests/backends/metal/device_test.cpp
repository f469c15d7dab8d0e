// What is particular to Metal.
#include "backends/gpu/support.h"
#include "backends/metal/api.h"

namespace tops::test {
namespace {

// A buffer that the caller has made, with a tensor of four floats over it.
struct CallersBuffer {
  CallersBuffer(const Stream& stream, metal::ResourceOptions options) {
    const metal::AutoreleasePool pool;
    metal::Id gpu = metal::MTLCommandQueue::device(static_cast<metal::Id>(tops_stream_native(stream.get())));
    buffer = metal::Ref(metal::MTLDevice::new_buffer(gpu, 4 * sizeof(float), options));
    const tops_wrap_options on_device = {sizeof(on_device), 0, device(), 0, nullptr, nullptr};
    tensor = Tensor::wrap(buffer, TOPS_FLOAT32, {4}, {}, &on_device);
  }

  metal::Ref buffer;
  Tensor tensor;
};

constexpr metal::ResourceOptions kPrivate{2 << 4};
constexpr metal::ResourceOptions kUntracked{1 << 8};

}  // namespace

TEST_CASE("float64 is declined, and the next call works") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Stream stream(0, device());
  const Tensor x = copy_to(device(), counting({1, 2}), stream);
  const Tensor wide = copy_to(device(), Tensor::of<double>({1, 2}, {1, 2}), stream);
  const tops_attr to_float64 = dtype_attr("dtype", TOPS_FLOAT64);
  CHECK_REFUSED(plus_one(wide, stream), UNSUPPORTED, "add", "Metal has no float64");
  CHECK_REFUSED(Command("cast", {to_float64}).forward({x}, {}, stream), UNSUPPORTED, "Metal has no float64");
  CHECK_REFUSED(Command("radius_search", {float_attr("radius", 1), to_float64}).forward({x, x}, {}, stream),
                UNSUPPORTED, "Metal has no float64");
  CHECK(fetch(plus_one(x, stream), stream) == Floats{1, 2});
}

TEST_CASE("views are offsets into one buffer, which is bound once") {
  const Stream stream(0, device());
  const Tensor x = copy_to(device(), counting({6}), stream);
  const Tensor low = x.slice(0, 0, 3);
  const Tensor high = x.slice(0, 3, 6);
  CHECK(tops_tensor_data(high.get()) == tops_tensor_data(x.get()));
  CHECK(tops_tensor_byte_offset(high.get()) == 12);
  Command("add").forward({low, high}, {high}, stream);
  CHECK(fetch(x, stream) == Floats{0, 1, 2, 3, 5, 7});
}

TEST_CASE("a private buffer is an operand, but not the end of a transfer") {
  const Stream stream(0, device());
  const CallersBuffer own(stream, kPrivate);
  CHECK_REFUSED(Command("copy").forward({counting({4})}, {own.tensor}, stream), UNSUPPORTED,
                "shared storage");
  Command("copy").forward({copy_to(device(), counting({4}), stream)}, {own.tensor}, stream);
  CHECK_REFUSED(fetch(own.tensor, stream), UNSUPPORTED, "shared storage");
  CHECK(fetch(plus_one(own.tensor, stream), stream) == Floats{1, 2, 3, 4});
}

TEST_CASE("calls on an untracked buffer keep their order") {
  const Stream stream(0, device());
  const CallersBuffer own(stream, kUntracked);
  Command("copy").forward({counting({4})}, {own.tensor}, stream);
  for (int step = 0; step < 100; ++step)
    Command("add").forward({own.tensor, Tensor::scalar_int(1)}, {own.tensor}, stream);
  CHECK(fetch(own.tensor, stream) == values(counting({4}, 100)));
}

TEST_CASE("a call on the caller's buffers comes before what the caller commits next") {
  const Stream owner(0, device());
  const CallersBuffer own(owner, metal::ResourceOptions::StorageModeShared);
  const auto add_one = [&](const Stream& on) {
    Command("add").forward({own.tensor, Tensor::scalar_int(1)}, {own.tensor}, on);
  };
  const Stream first(0, device());
  add_one(first);
  const Stream second = wrap_stream(device(), tops_stream_native(first.get()));
  CHECK(fetch(own.tensor, second) == Floats(4, 1));
  add_one(first);
  CHECK(fetch(own.tensor, second) == Floats(4, 2));
  add_one(second);
  CHECK(fetch(own.tensor, first) == Floats(4, 3));
}

TEST_CASE("a wait for an event holds back the other users of the queue") {
  const Stream producer(0, device());
  const Stream consumer(0, device());
  const Tensor y = plus_one(copy_to(device(), counting({4}), producer), producer);
  tops_event* event = nullptr;
  check(tops_event_record(producer.get(), &event));
  check(tops_stream_wait_event(consumer.get(), event));
  tops_event_release(event);
  CHECK(fetch(y, wrap_stream(device(), tops_stream_native(consumer.get()))) == Floats{1, 2, 3, 4});
}

// Only the emulator is sure to notice.
TEST_CASE("a command buffer's error is reported at the next wait, once", "[.fault]") {
  const Stream stream(0, device());
  const Tensor x = copy_to(device(), counting({4}), stream);
  const tops_wrap_options options = {sizeof(options), 1, device(), 0, nullptr, nullptr};
  plus_one(Tensor::wrap(tops_tensor_data(x.get()), TOPS_FLOAT32, {400}, {}, &options), stream);
  CHECK_REFUSED(stream.wait(), DEVICE, "Metal failed", "address fault");
  CHECK(fetch(plus_one(x, stream), stream) == Floats{1, 2, 3, 4});
}

}  // namespace tops::test
