// Living beside a caller that uses CUDA itself. These run on the emulator and on a real card alike.
#include "backends/cuda/emulator/calls.h"
#include "backends/cuda/native.h"

namespace tops::test {

TEST_CASE("no context is left current") {
  const Stream stream(0, device());
  CHECK(fetch(plus_one(copy_to(device(), counting({1}), stream), stream), stream) == Floats{1});
  CHECK(current_context() == nullptr);
}

TEST_CASE("work is queued on the caller's stream, and the caller's context stays current") {
  const tops_device* card = device();
  const NativeStream native;
  const Stream stream = wrap_stream(card, native.handle);
  CHECK(tops_stream_native(stream.get()) == native.handle);
  const Tensor result = copy_to(nullptr, plus_one(copy_to(card, counting({5}), stream), stream), stream);
  CHECK(current_context() == native.context);
  REQUIRE(DRIVER(cuStreamSynchronize)(native.handle) == CUDA_SUCCESS);
  CHECK(values(result) == Floats{1, 2, 3, 4, 5});
}

TEST_CASE("an eager call makes none of the driver's slow calls") {
  const NativeStream native;
  const Stream stream = wrap_stream(device(), native.handle);
  Tensor x = plus_one(copy_to(device(), counting({5}), stream), stream);
  stream.wait();
  auto* calls = static_cast<emulator::Calls*>(dlsym(driver(), "emulator_calls"));
  if (calls == nullptr) SKIP("only the emulator counts them");
  *calls = {};
  for (int step = 0; step < 64; ++step) x = plus_one(x, stream);
  CHECK(calls->context_pushes == 0);
  CHECK(calls->event_records + calls->queries + calls->synchronises == 0);

  // The caller's memory must be held, but small calls share an event.
  int releases = 0;
  for (int step = 0; step < 64; ++step) plus_one(lend(x, releases), stream);
  CHECK(calls->event_records == 4);
  CHECK(calls->queries <= 4);
  stream.wait();
  CHECK(releases == 64);
}

// The context is lost for good, so this runs in a process of its own.
TEST_CASE("a fault on the device is reported at the next wait, and the CPU goes on", "[.fault]") {
  const Stream stream(0, device());
  const tops_wrap_options options = {sizeof(options), 1, device(), 0, nullptr, nullptr};
  void* nowhere = reinterpret_cast<void*>(64);  // NOLINT(performance-no-int-to-ptr)
  plus_one(Tensor::wrap(nowhere, TOPS_FLOAT32, {8}, {}, &options), stream);
  CHECK_REFUSED(stream.wait(), DEVICE, "CUDA_ERROR_ILLEGAL_ADDRESS");
  CHECK(values(plus_one(counting({2}), {})) == Floats{1, 2});
}

}  // namespace tops::test
