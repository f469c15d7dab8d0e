// What the emulators of cuBLASLt and cuDNN share. They sum in long double, when their stream reaches them.
//
// The plugin takes an error for a refusal and falls back on its own kernels, so misuse ends the process here.
// EMULATOR_VENDOR makes them `refuse` every problem, `fail` to start, or give `wrong` results.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "backends/cuda/emulator/state.h"

namespace emulator {

inline bool vendor_is(std::string_view mode) {
  const char* chosen = std::getenv("EMULATOR_VENDOR");
  return chosen != nullptr && chosen == mode;
}

inline void insist(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "a vendor's library was misused: %s\n", rule);
  std::abort();
}

inline bool is_aligned(const void* memory, size_t bytes) {
  return reinterpret_cast<uintptr_t>(memory) % bytes == 0;
}

struct Elements {
  long double get(int64_t at) const {
    if (type == CUDA_R_16F) return __half2float(static_cast<const __half*>(data)[at]);
    if (type == CUDA_R_16BF) return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[at]);
    if (type == CUDA_R_64F) return static_cast<const double*>(data)[at];
    const float value = static_cast<const float*>(data)[at];
    if (!as_tf32) return value;
    int exponent = 0;
    const float digits = std::rint(std::ldexp(std::frexp(value, &exponent), 11));
    return std::ldexp(digits, exponent - 11);
  }

  void set(int64_t at, double value) const {
    void* to = const_cast<void*>(data);
    if (type == CUDA_R_16F) static_cast<__half*>(to)[at] = __double2half(value);
    if (type == CUDA_R_16BF) static_cast<__nv_bfloat16*>(to)[at] = __double2bfloat16(value);
    if (type == CUDA_R_32F) static_cast<float*>(to)[at] = static_cast<float>(value);
    if (type == CUDA_R_64F) static_cast<double*>(to)[at] = value;
  }

  const void* data;
  cudaDataType type;
  bool as_tf32 = false;
};

// to = alpha sum + beta to, where a beta of 0 reads nothing.
struct Blend {
  Blend(const void* its_alpha, const void* its_beta, cudaDataType type)
      : alpha(Elements{its_alpha, type}.get(0) * (vendor_is("wrong") ? 1.01L : 1)),
        beta(Elements{its_beta, type}.get(0)) {}

  void operator()(Elements to, int64_t at, long double sum) const {
    to.set(at, static_cast<double>(alpha * sum + (beta == 0 ? 0 : beta * to.get(at))));
  }

  long double alpha;
  long double beta;
};

inline constexpr size_t kWorkspaceBytes = 1000;

// Queues work, which also overwrites the workspace.
template <class Work>
void queue_vendor_work(CUcontext context, CUstream stream, void* workspace, size_t bytes, Work work) {
  insist(context == current_context(), "the handle is of the current context");
  insist(bytes >= kWorkspaceBytes && is_aligned(workspace, 256),
         "the workspace is as asked for, and aligned");
  const CUresult result = on_stream(stream, [&](Timeline& timeline) {
    timeline.work.emplace_back([=] {
      std::fill_n(static_cast<char*>(workspace), bytes, 1);
      work();
      return CUDA_SUCCESS;
    });
    return CUDA_SUCCESS;
  });
  insist(result != CUDA_ERROR_INVALID_HANDLE, "the stream is of the current context");
}

}  // namespace emulator
