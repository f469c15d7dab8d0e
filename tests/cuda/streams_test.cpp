// Devices, streams, events and memory. These run on the emulator and on a real card alike.
#include <cuda.h>
#include <dlfcn.h>
#include <dlpack/dlpack.h>

#include <future>

#include "api/support.h"

namespace tops::test {
namespace {

// The caller's own use of the driver. The second level expands a name that cuda.h renames.
#define NAME_OF(function) #function
#define DRIVER(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), NAME_OF(function)))

const tops_device* device(const char* name = "cuda") {
  const tops_device* found = nullptr;
  check(tops_device_find(name, &found));
  return found;
}

const tops_device* second_device() {
  int count = 0;
  device();
  DRIVER(cuDeviceGetCount)(&count);
  if (count < 2) SKIP("there is only one device");
  return device("cuda:1");
}

Tensor copy_to(const tops_device* target, const Tensor& x, const Stream& stream) {
  return Command("copy").forward({x}, {Tensor::create(x.dtype(), x.shape(), target)}, stream)[0];
}

Floats fetch(const Tensor& x, const Stream& stream) {
  const Tensor on_host = copy_to(nullptr, x, stream);
  stream.wait();
  return values(on_host);
}

Tensor plus_one(const Tensor& x, const Stream& stream) {
  return Command("add").forward({x, Tensor::scalar_int(1)}, {}, stream)[0];
}

// Keeps a real card's stream busy, so that what follows is still queued when the call returns.
Tensor slowly_plus(int count, Tensor x, const Stream& stream) {
  while (count-- > 0) x = plus_one(x, stream);
  return x;
}

// The caller's own context and stream.
class NativeStream {
 public:
  explicit NativeStream(CUdevice index) {
    REQUIRE(DRIVER(cuDevicePrimaryCtxRetain)(&context, index) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuCtxPushCurrent)(context) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuStreamCreate)(&handle, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
  }
  NativeStream(const NativeStream&) = delete;
  NativeStream& operator=(const NativeStream&) = delete;
  ~NativeStream() {
    CHECK(DRIVER(cuStreamDestroy)(handle) == CUDA_SUCCESS);
    DRIVER(cuCtxPopCurrent)(&context);
  }

  Stream wrap(const tops_device* on) const {
    return Stream(tops_stream_options{sizeof(tops_stream_options), 0, on, nullptr, nullptr, handle, 1});
  }

  CUcontext context = nullptr;
  CUstream handle = nullptr;
};

CUcontext current_context() {
  CUcontext context = nullptr;
  REQUIRE(DRIVER(cuCtxGetCurrent)(&context) == CUDA_SUCCESS);
  return context;
}

}  // namespace

TEST_CASE("queued work keeps its tensors alive") {
  const Stream stream(0, device());
  const Tensor result = slowly_plus(50, copy_to(device(), counting({3000}), stream), stream);
  CHECK(fetch(result, stream) == values(counting({3000}, 50)));
  CHECK(current_context() == nullptr);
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

TEST_CASE("work is queued on the caller's stream, and the caller's context stays current") {
  const tops_device* card = device();
  const NativeStream native(0);
  const Stream stream = native.wrap(card);
  CHECK(tops_stream_native(stream.get()) == native.handle);
  const Tensor result = copy_to(nullptr, plus_one(copy_to(card, counting({5}), stream), stream), stream);
  CHECK(current_context() == native.context);
  REQUIRE(DRIVER(cuStreamSynchronize)(native.handle) == CUDA_SUCCESS);
  CHECK(values(result) == Floats{1, 2, 3, 4, 5});
}

TEST_CASE("two devices work side by side, and data moves only when asked") {
  const tops_device* other = second_device();
  const NativeStream native(0);
  CHECK_REFUSED(native.wrap(other), ARGUMENT, "primary context");
  const Stream here(0, device());
  const Stream there(0, other);
  const Tensor x = plus_one(copy_to(device(), counting({4}), here), here);
  here.wait();
  CHECK_REFUSED(plus_one(x, there), DEVICE, "cuda:0", "cuda:1");
  CHECK(fetch(plus_one(copy_to(other, x.flip(0), there), there), there) == Floats{5, 4, 3, 2});
  CHECK(current_context() == native.context);
}

TEST_CASE("a device that is not there is an error") {
  CHECK_REFUSED(device("cuda:99"), NOT_FOUND, "cuda:99");
}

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
  CHECK_REFUSED(Tensor::create(TOPS_FLOAT32, huge, device()), MEMORY, "4398046511104 bytes", "cuda:0");
  CHECK_REFUSED(plus_one(x.broadcast(huge), stream), MEMORY, "cuda:0");
  CHECK(fetch(plus_one(x, stream), stream) == Floats{1});
}

TEST_CASE("memory that only finished work holds is used again", "[memory]") {
  const Stream stream(0, device());
  size_t total = 0;
  REQUIRE(DRIVER(cuDeviceTotalMem)(&total, 0) == CUDA_SUCCESS);
  const Shape third = {static_cast<int64_t>(total / 3 / sizeof(float))};
  for (int round = 0; round < 6; ++round) {
    const Tensor large = Tensor::create(TOPS_FLOAT32, third, device());
    Command("copy").forward({counting({3})}, {large.slice(0, 0, 3)}, stream);
    CHECK(fetch(large.slice(0, 0, 3), stream) == Floats{0, 1, 2});
  }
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
  CHECK(managed->dl_tensor.device.device_type == kDLCUDA);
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
