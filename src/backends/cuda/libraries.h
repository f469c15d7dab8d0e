// The driver and NVIDIA's libraries. They are opened by name, since a program linked to the driver does not
// start without one.
#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include <string>

#include "backends/cuda/library_search.h"

// cuda.h renames some of these to their current versions.
// clang-format off
#define TOPS_DRIVER_FUNCTIONS(F) \
  F(cuInit) F(cuDriverGetVersion) F(cuGetErrorName) F(cuGetErrorString) F(cuDeviceGetCount) F(cuDeviceGet) \
  F(cuDeviceGetAttribute) F(cuDeviceTotalMem) F(cuDevicePrimaryCtxRetain) F(cuCtxPushCurrent) \
  F(cuCtxPopCurrent) F(cuMemPoolCreate) F(cuMemPoolSetAttribute) F(cuMemPoolTrimTo) \
  F(cuMemAllocFromPoolAsync) F(cuMemFreeAsync) F(cuMemHostAlloc) F(cuMemFreeHost) F(cuMemcpyHtoDAsync) \
  F(cuMemcpyDtoHAsync) F(cuStreamCreate) F(cuStreamDestroy) F(cuStreamGetCtx) F(cuStreamSynchronize) \
  F(cuStreamWaitEvent) F(cuEventCreate) F(cuEventDestroy) F(cuEventRecord) F(cuEventQuery) \
  F(cuEventSynchronize) F(cuModuleLoadData) F(cuModuleGetFunction) F(cuLaunchKernel) \
  F(cuCtxGetCurrent) F(cuStreamQuery) F(cuStreamIsCapturing) F(cuThreadExchangeStreamCaptureMode) \
  F(cuUserObjectCreate) F(cuUserObjectRelease) F(cuGraphRetainUserObject)

#define TOPS_NVRTC_FUNCTIONS(F) \
  F(nvrtcVersion) F(nvrtcGetErrorString) F(nvrtcGetNumSupportedArchs) F(nvrtcGetSupportedArchs) \
  F(nvrtcCreateProgram) F(nvrtcDestroyProgram) F(nvrtcCompileProgram) F(nvrtcGetProgramLogSize) \
  F(nvrtcGetProgramLog) F(nvrtcGetCUBINSize) F(nvrtcGetCUBIN) F(nvrtcGetPTXSize) F(nvrtcGetPTX)
// clang-format on

namespace tops::cuda {

struct Libraries {
#define TOPS_POINTER(function) decltype(&::function) function;  // NOLINT(bugprone-macro-parentheses)
  TOPS_DRIVER_FUNCTIONS(TOPS_POINTER)
  TOPS_NVRTC_FUNCTIONS(TOPS_POINTER)
#undef TOPS_POINTER
  // cuStreamGetCaptureInfo as CUDA 12 has it. Drivers before 12.3 lack the one that CUDA 13's header
  // declares.
  CUresult (*get_capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                               size_t*);
};

// Each of these fails with the reason, and may be called any number of times, from any thread.
const Library& open_driver();
const Library& open_nvrtc();
const Library& open_cublaslt();
// Its graph API, with every file that this would load later, since cuDNN aborts if it misses one.
const Library& open_cudnn();
// Its handle also finds the functions of the cuBLAS that it is linked to.
const Library& open_cusolver();
const Library& open_nccl();

// The driver and NVRTC, whose functions `api` then has.
void open_libraries();
const Libraries& api();

void* find_symbol(void* library, const char* name);

// Declares a pointer to a function of `library`, and finds it.
#define TOPS_FOUND_POINTER(function)                                        \
  decltype(&::function) function = /* NOLINT(bugprone-macro-parentheses) */ \
      reinterpret_cast<decltype(&::function)>(find_symbol(library, #function));

// `doing` completes "CUDA failed while ...". Exhaustion becomes TOPS_ERROR_MEMORY.
void check(CUresult result, const char* doing);
void check(nvrtcResult result, const char* doing);

}  // namespace tops::cuda
