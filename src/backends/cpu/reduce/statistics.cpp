// The reductions whose result is always a float.
#include "backends/cpu/reduce/formula_kernel.h"

namespace tops::cpu {

std::span<const tops_kernel> statistic_kernels() {
#define TOPS_KERNEL(M, name) kernel<statistic_forward<formula::M>, statistic_backward<formula::M>>(name),
  static constexpr std::array kKernels = {TOPS_STATISTICS(TOPS_KERNEL)
                                              kernel<statistic_forward<formula::Mean>>("mean")};
#undef TOPS_KERNEL
  return kKernels;
}

}  // namespace tops::cpu
