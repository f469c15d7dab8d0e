// When the card's memory is reused and given back. These run on the emulator and on a real card alike.
#include <dlpack/dlpack.h>

#include <catch2/generators/catch_generators.hpp>

#include "backends/cuda/native.h"

namespace tops::test {
namespace {

// A share of the card, of which only the first elements are ever used.
Tensor part_of_card(int64_t divisor) {
  return Tensor::create(TOPS_FLOAT32, {card_bytes() / divisor / int64_t{sizeof(float)}}, device());
}

Tensor head(const Tensor& x) { return x.slice(0, 0, 3); }

void write_head(const Tensor& x, const Stream& stream) {
  Command("copy").forward({counting({3})}, {head(x)}, stream);
}

// So that a real card's stream is still busy when the host goes on.
void keep_busy(const Stream& stream) {
  const Tensor x = copy_to(device(), counting({card_bytes() >> 15}), stream);
  for (int step = 0; step < 40; ++step) Command("add").forward({x, Tensor::scalar_int(1)}, {x}, stream);
}

// A request that cannot be met empties the pool's cache.
void empty_cache() {
  CHECK_REFUSED(Tensor::create(TOPS_UINT8, {2 * card_bytes()}, device()), MEMORY, "bytes");
}

}  // namespace

TEST_CASE("memory that only queued work holds is used again", "[memory]") {
  const NativeStream native;
  const Stream stream(0, device());
  for (int round = 0; round < 6; ++round) {
    const Tensor large = part_of_card(3);
    write_head(large, stream);
    if (round % 3 == 2) CHECK(fetch(head(large), stream) == Floats{0, 1, 2});
  }
}

TEST_CASE("a loop that runs ahead of the card reuses its dropped results", "[memory]") {
  constexpr int kSteps = 40;
  const NativeStream native;
  const Stream stream = wrap_stream(device(), native.handle);
  const int64_t bytes = card_bytes() >> 11;
  Tensor x = copy_to(device(), filled({bytes / 4}, 0), stream);
  plus_one(x, stream);  // loads the kernel
  stream.wait();
  empty_cache();
  const int64_t before = free_bytes();
  for (int step = 0; step < kSteps; ++step) x = plus_one(x, stream);
  CHECK(before - free_bytes() <= 4 * bytes);
  CHECK(fetch(head(x), stream) == Floats(3, kSteps));
}

TEST_CASE("the pool keeps a bounded cache above the live memory", "[memory]") {
  const NativeStream native;
  const Stream stream = wrap_stream(device(), native.handle);
  const auto wait = [&] {
    for (CUstream each : {native.handle, CU_STREAM_LEGACY})
      REQUIRE(DRIVER(cuStreamSynchronize)(each) == CUDA_SUCCESS);
  };
  empty_cache();
  const int64_t card = card_bytes();
  const int64_t at_start = free_bytes();
  {
    const Tensor live = part_of_card(4);
    const int64_t with_live = free_bytes();
    write_head(part_of_card(16), stream);
    wait();
    CHECK(with_live - free_bytes() >= card / 20);
    write_head(part_of_card(2), stream);
    wait();
    CHECK(with_live - free_bytes() <= card / 6);
  }
  wait();
  CHECK(at_start - free_bytes() <= card / 6);
}

TEST_CASE("memory that a second stream uses is not reused before that is done") {
  const NativeStream native;
  const Stream writer(0, device());
  const Stream reader(0, device());
  const bool writer_is_done = GENERATE(false, true);
  keep_busy(reader);
  Tensor x = plus_one(copy_to(device(), counting({3000}), writer), writer);
  tops_event* event = nullptr;
  check(tops_event_record(writer.get(), &event));
  const Owned<tops_event, tops_event_release> owner(event);
  check(tops_stream_wait_event(reader.get(), event));
  const Tensor y = plus_one(x, reader);
  if (writer_is_done) writer.wait();
  x = {};
  CHECK(fetch(plus_one(copy_to(device(), filled({3000}, 0), writer), writer), writer) == Floats(3000, 1));
  CHECK(fetch(y, reader) == values(counting({3000}, 2)));
}

TEST_CASE("memory is not reused before the work of a library that was lent it") {
  const NativeStream native;
  const Stream ours(0, device());
  const bool is_on_default = GENERATE(false, true);
  CUstream theirs = is_on_default ? nullptr : native.handle;
  const Stream wrapped = wrap_stream(device(), theirs);
  const Shape shape = {3};
  const Tensor seen = Tensor::make(tops_tensor_create_pinned, device(), TOPS_FLOAT32, 1, shape.data());
  keep_busy(wrapped);

  Tensor x = plus_one(copy_to(device(), counting(shape), ours), ours);
  ours.wait();
  const bool by_dlpack = GENERATE(false, true);
  DLManagedTensorVersioned* managed = nullptr;
  if (by_dlpack) check(tops_tensor_to_dlpack(x.get(), &managed));
  void* address = by_dlpack ? managed->dl_tensor.data : tops_tensor_data(x.get());
  if (!is_on_default) check(tops_stream_record_use(wrapped.get(), x.get()));
  REQUIRE(DRIVER(cuMemcpyDtoHAsync)(tops_tensor_data(seen.get()), reinterpret_cast<CUdeviceptr>(address),
                                    3 * sizeof(float), theirs) == CUDA_SUCCESS);
  plus_one(x, ours);
  x = {};
  if (by_dlpack) managed->deleter(managed);
  CHECK(fetch(plus_one(copy_to(device(), filled(shape, 8), ours), ours), ours) == Floats(3, 9));
  wrapped.wait();
  CHECK(values(seen) == Floats{1, 2, 3});
}

TEST_CASE("a tensor may outlive the stream that made it") {
  Tensor x;
  {
    const NativeStream native;
    const Stream stream = wrap_stream(device(), native.handle);
    x = plus_one(copy_to(device(), counting({3}), stream), stream);
    check(tops_stream_record_use(stream.get(), x.get()));
  }
  const Stream later(0, device());
  x = plus_one(x, later);
  CHECK(fetch(x, later) == Floats{2, 3, 4});
}

}  // namespace tops::test
