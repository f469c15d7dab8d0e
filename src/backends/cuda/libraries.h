// The driver and NVRTC. They are opened by name, since a program linked to the driver does not start without
// one.
#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include <string>

// cuda.h renames some of these to their current versions.
// clang-format off
#define TOPS_DRIVER_FUNCTIONS(F) \
  F(cuInit) F(cuDriverGetVersion) F(cuGetErrorName) F(cuGetErrorString) F(cuDeviceGetCount) F(cuDeviceGet) \
  F(cuDeviceGetAttribute) F(cuDeviceTotalMem) F(cuDevicePrimaryCtxRetain) F(cuCtxPushCurrent) \
  F(cuCtxPopCurrent) F(cuMemPoolCreate) F(cuMemPoolSetAttribute) F(cuMemPoolTrimTo) \
  F(cuMemAllocFromPoolAsync) F(cuMemFreeAsync) F(cuMemHostAlloc) F(cuMemFreeHost) F(cuMemcpyHtoDAsync) \
  F(cuMemcpyDtoHAsync) F(cuStreamCreate) F(cuStreamDestroy) F(cuStreamGetCtx) F(cuStreamSynchronize) \
  F(cuStreamWaitEvent) F(cuEventCreate) F(cuEventDestroy) F(cuEventRecord) F(cuEventQuery) \
  F(cuEventSynchronize) F(cuModuleLoadData) F(cuModuleGetFunction) F(cuLaunchKernel)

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
};

// Fails with the reason if either is missing. The core calls the driver's `open` once, before all else.
void open_libraries();
const Libraries& api();

// Opens the file that the environment variable names, or else `file`. Fails with the reason.
void* open_optional(const char* variable, const std::string& file);
void* find_symbol(void* library, const char* name);

// Declares a pointer to a function of `library`, and finds it.
#define TOPS_FOUND_POINTER(function)                                        \
  decltype(&::function) function = /* NOLINT(bugprone-macro-parentheses) */ \
      reinterpret_cast<decltype(&::function)>(find_symbol(library, #function));

// `doing` completes "CUDA failed while ...". Exhaustion becomes TOPS_ERROR_MEMORY.
void check(CUresult result, const char* doing);
void check(nvrtcResult result, const char* doing);

}  // namespace tops::cuda
