// A caller's own use of the driver, on the first card.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include "backends/gpu/support.h"

// The second level expands a name that cuda.h renames.
#define NAME_OF(function) #function
#define DRIVER(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(tops::test::driver(), NAME_OF(function)))

namespace tops::test {

void* driver();
CUcontext current_context();

// A stream, with its context current.
class NativeStream {
 public:
  explicit NativeStream(CUstream_flags flags = CU_STREAM_NON_BLOCKING);
  NativeStream(const NativeStream&) = delete;
  NativeStream& operator=(const NativeStream&) = delete;
  ~NativeStream();

  CUcontext context = nullptr;
  CUstream handle = nullptr;
};

// These two need a current context.
int64_t card_bytes();
int64_t free_bytes();

// The memory of `x` as if it were the caller's, who counts its releases.
Tensor lend(const Tensor& x, int& releases);

}  // namespace tops::test
