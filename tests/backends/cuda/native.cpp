#include "backends/cuda/native.h"

namespace tops::test {

void* driver() {
  device();  // starts it
  return dlopen("libcuda.so.1", RTLD_NOW);
}

CUcontext current_context() {
  CUcontext context = nullptr;
  REQUIRE(DRIVER(cuCtxGetCurrent)(&context) == CUDA_SUCCESS);
  return context;
}

NativeStream::NativeStream(CUstream_flags flags) {
  REQUIRE(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuCtxPushCurrent)(context) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuStreamCreate)(&handle, flags) == CUDA_SUCCESS);
}

NativeStream::~NativeStream() {
  CHECK(DRIVER(cuStreamDestroy)(handle) == CUDA_SUCCESS);
  DRIVER(cuCtxPopCurrent)(&context);
}

int64_t card_bytes() {
  size_t total = 0;
  REQUIRE(DRIVER(cuDeviceTotalMem)(&total, 0) == CUDA_SUCCESS);
  return static_cast<int64_t>(total);
}

int64_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  REQUIRE(DRIVER(cuMemGetInfo)(&free, &total) == CUDA_SUCCESS);
  return static_cast<int64_t>(free);
}

Tensor lend(const Tensor& x, int& releases) {
  const auto count = [](void* context) { ++*static_cast<int*>(context); };
  const tops_wrap_options options = {sizeof(options), 0, device(), 0, count, &releases};
  return Tensor::wrap(tops_tensor_data(x.get()), x.dtype(), x.shape(), {}, &options);
}

}  // namespace tops::test
