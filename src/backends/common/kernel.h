// What the CPU and GPU backends share on the host: the table of kernels, in this header, and the reading of
// calls. Each *_call.h turns the operands and attributes of a tops_call into what a kernel needs, so that
// defaults, working types and special cases are decided once for all backends.
//
//   formula_call.h    elementwise ops
//   chain_call.h      fused chains
//   general_calls.h   reductions, scans, indexing and arange
//   metric_call.h     distances and searches
//   norm_call.h       softmax and the norms
//   random_call.h     random numbers and dropout
//   step_call.h       optimisers
//   formulas.h        src/formula on plain numbers, for host code
//
// A kernel reads its call, and then does the work or declines:
//
//   void sum(Call call) {
//     const StatisticCall problem(call);
//     if (problem.accumulator() != TOPS_FLOAT32) fail(TOPS_ERROR_UNSUPPORTED, "it sums only in float32");
//     ...  // sums problem.x over problem.axes into problem.result
//   }
//   constexpr std::array kKernels = {kernel<sum>("sum")};
//   void add_sum(KernelList& kernels) { kernels.add(kKernels); }
#pragma once

#include <span>
#include <vector>

#include "base/call.h"

namespace tops {

// Every built-in kernel is its own prepare function. The drivers do no work while a call is being prepared,
// so only code that touches elements or fills tables outside their tasks has to ask Call::is_preparing.
constexpr tops_kernel kernel(const char* op, tops_call_fn forward, tops_call_fn backward,
                             const void* data = nullptr) {
  return {sizeof(tops_kernel), op, forward, backward, data, forward, backward, 0, 0};
}
template <void (*Forward)(Call)> constexpr tops_kernel kernel(const char* op) {
  return kernel(op, entry<Forward>, nullptr);
}
template <void (*Forward)(Call), void (*Backward)(Call)> constexpr tops_kernel kernel(const char* op) {
  return kernel(op, entry<Forward>, entry<Backward>);
}

constexpr tops_kernel taking_complex(tops_kernel kernel) {
  kernel.flags |= TOPS_KERNEL_TAKES_COMPLEX;
  return kernel;
}

// For a kernel that often declines: it returns the reason, or null if it has done the work. An exception
// would cost more than a small call does.
template <const char* (*Function)(Call)> tops_error* or_declines(const tops_call* call) noexcept {
  const char* reason = nullptr;
  tops_error* error = guard(call->host->error, [&] { reason = Function(Call(call)); });
  return reason != nullptr ? call->host->error(TOPS_ERROR_UNSUPPORTED, reason) : error;
}

// A backend's kernels. Each file of kernels defines `void add_NAME(KernelList&)`, and has a line in the
// backend's families.cpp.
class KernelList {
 public:
  void add(std::span<const tops_kernel> kernels) { all_.insert(all_.end(), kernels.begin(), kernels.end()); }
  std::span<const tops_kernel> all() const { return all_; }

 private:
  std::vector<tops_kernel> all_;
};

}  // namespace tops
