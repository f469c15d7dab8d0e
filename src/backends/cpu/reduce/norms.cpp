#include "backends/cpu/reduce/norms.h"

#include "backends/cpu/reduce/formula_kernel.h"

namespace tops::cpu {
namespace {

const char* forward(Call call) {
  const double ord = call.attr("ord").real;
  if (!has_norm_kernel(ord)) return "its ord is 1, 2 or infinity";
  (ord == 1   ? statistic_forward<formula::Norm<formula::Manhattan>>
   : ord == 2 ? statistic_forward<formula::EuclideanNorm>
              : statistic_forward<formula::Norm<formula::Chebyshev>>)(call);
  return nullptr;
}

const char* backward(Call call) {
  if (call.attr("ord").real != 2) return "its ord is 2";
  statistic_backward<formula::EuclideanNorm>(call);
  return nullptr;
}

}  // namespace

void add_norm(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel("vector_norm", or_declines<forward>, or_declines<backward>)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
