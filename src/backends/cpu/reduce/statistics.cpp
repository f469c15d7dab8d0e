// The reductions whose result is always a float.
#include "backends/cpu/reduce/formula_kernel.h"

namespace tops::cpu {

void add_statistic(KernelList& kernels) {
#define TOPS_KERNEL(M, name) kernel<statistic_forward<formula::M>, statistic_backward<formula::M>>(name),
  static constexpr std::array kKernels = {TOPS_STATISTICS(TOPS_KERNEL)
                                              kernel<statistic_forward<formula::Mean>>("mean")};
#undef TOPS_KERNEL
  kernels.add(kKernels);
}

}  // namespace tops::cpu
