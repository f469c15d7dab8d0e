// The emulated driver's two devices, and their contexts. With EMULATOR_NO_DEVICE there are none.
#include <cstdlib>
#include <type_traits>

#include "backends/cuda/emulator/state.h"

namespace emulator {
namespace {

struct ContextStack {
  std::array<CUcontext, 64> contexts;
  size_t depth;
};

// A thread's objects are destroyed before the static ones, whose destructors may still call the driver.
static_assert(std::is_trivially_destructible_v<ContextStack>);
thread_local ContextStack stack;

struct ErrorText {
  CUresult error;
  const char* name;
  const char* meaning;
};

#define ERROR_TEXT(error, meaning) \
  ErrorText { error, #error, meaning }
constexpr std::array kErrors = {
    ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "a bad value"),
    ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR_TEXT(CUDA_ERROR_NO_DEVICE, "there is no device"),
    ERROR_TEXT(CUDA_ERROR_INVALID_IMAGE, "a bad image"),
    ERROR_TEXT(CUDA_ERROR_INVALID_CONTEXT, "no context is current"),
    ERROR_TEXT(CUDA_ERROR_INVALID_HANDLE, "a handle of another context"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "an access outside any allocation"),
    ERROR_TEXT(CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned access, or one outside an array"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a call that a capture forbids"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream would depend on a capture"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_FAILED, "threads diverged where they must meet")};

CUresult error_text(CUresult error, const char* ErrorText::*part, const char** text) {
  *text = nullptr;
  for (const ErrorText& known : kErrors) {
    if (known.error == error) *text = known.*part;
  }
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUcontext primary_context(CUdevice device) {
  static const std::array contexts = {new CUctx_st{90}, new CUctx_st{80}};
  return device >= 0 && device < std::ssize(contexts) ? contexts[device] : nullptr;
}

CUcontext current_context() { return stack.depth == 0 ? nullptr : stack.contexts[stack.depth - 1]; }

std::recursive_mutex& driver_mutex() {
  static auto* const mutex = new std::recursive_mutex();
  return *mutex;
}

}  // namespace emulator

using namespace emulator;

Calls emulator_calls = {};

CUresult cuGetErrorName(CUresult error, const char** pStr) {
  return error_text(error, &ErrorText::name, pStr);
}
CUresult cuGetErrorString(CUresult error, const char** pStr) {
  return error_text(error, &ErrorText::meaning, pStr);
}

CUresult cuInit(unsigned Flags) {
  if (Flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return std::getenv("EMULATOR_NO_DEVICE") != nullptr ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* driverVersion) {
  *driverVersion = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  for (*count = 0; primary_context(*count) != nullptr;) ++*count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return primary_context(ordinal) != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice dev) {
  const int architecture = primary_context(dev)->architecture;
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, architecture % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1}};
  if (!values.contains(attrib)) return CUDA_ERROR_INVALID_VALUE;
  *pi = values.at(attrib);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*dev*/) {
  *bytes = kDeviceBytes;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  *pctx = primary_context(dev);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  if (ctx == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (stack.depth == stack.contexts.size()) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::lock_guard lock(driver_mutex());
  ++emulator_calls.context_pushes;
  stack.contexts[stack.depth++] = ctx;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* pctx) {
  if (stack.depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *pctx = stack.contexts[--stack.depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  *pctx = current_context();
  return CUDA_SUCCESS;
}
