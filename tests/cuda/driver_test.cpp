// Living beside a caller that uses CUDA itself. These run on the emulator and on a real card alike.
#include <cuda.h>
#include <dlfcn.h>

#include "gpu/support.h"

namespace tops::test {
namespace {

// The caller's own use of the driver. The second level expands a name that cuda.h renames.
#define NAME_OF(function) #function
#define DRIVER(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), NAME_OF(function)))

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

  CUcontext context = nullptr;
  CUstream handle = nullptr;
};

CUcontext current_context() {
  CUcontext context = nullptr;
  REQUIRE(DRIVER(cuCtxGetCurrent)(&context) == CUDA_SUCCESS);
  return context;
}

}  // namespace

TEST_CASE("no context is left current") {
  const Stream stream(0, device());
  CHECK(fetch(plus_one(copy_to(device(), counting({1}), stream), stream), stream) == Floats{1});
  CHECK(current_context() == nullptr);
}

TEST_CASE("work is queued on the caller's stream, and the caller's context stays current") {
  const tops_device* card = device();
  const NativeStream native(0);
  const Stream stream = wrap_stream(card, native.handle);
  CHECK(tops_stream_native(stream.get()) == native.handle);
  const Tensor result = copy_to(nullptr, plus_one(copy_to(card, counting({5}), stream), stream), stream);
  CHECK(current_context() == native.context);
  REQUIRE(DRIVER(cuStreamSynchronize)(native.handle) == CUDA_SUCCESS);
  CHECK(values(result) == Floats{1, 2, 3, 4, 5});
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
