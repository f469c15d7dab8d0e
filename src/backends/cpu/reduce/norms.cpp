#include "backends/cpu/reduce/norms.h"

#include "backends/cpu/reduce/formula_kernel.h"

namespace tops::cpu {
namespace {

// These decline without an exception, which would cost more than a small call does.
tops_error* forward(const tops_call* call) noexcept {
  const double ord = Call(call).find_attr("ord")->real;
  if (!has_norm_kernel(ord)) return call->host->error(TOPS_ERROR_UNSUPPORTED, "its ord is 1, 2 or infinity");
  if (ord == 1) return entry<statistic_forward<formula::Norm<formula::Manhattan>>>(call);
  if (ord == 2) return entry<statistic_forward<formula::EuclideanNorm>>(call);
  return entry<statistic_forward<formula::Norm<formula::Chebyshev>>>(call);
}

tops_error* backward(const tops_call* call) noexcept {
  if (Call(call).find_attr("ord")->real != 2) return call->host->error(TOPS_ERROR_UNSUPPORTED, "its ord is 2");
  return entry<statistic_backward<formula::EuclideanNorm>>(call);
}

}  // namespace

void add_norm(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel("vector_norm", forward, backward)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
