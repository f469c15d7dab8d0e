// The loops of the costly elementwise families (TOPS_COSTLY_FAMILIES). They have none for 16-bit floats,
// since converting those in a separate step adds little to their time.
#include "backends/cpu/elementwise/elementwise.h"

namespace tops::cpu {

void add_maths(KernelList& kernels) {
#define TOPS_KERNEL(Formula, ...) elementwise_kernel<formula::Formula, false>(),
  static constexpr std::array kKernels = {TOPS_COSTLY_FAMILIES(TOPS_ENTRIES, TOPS_KERNEL)};
#undef TOPS_KERNEL
  kernels.add(kKernels);
}

}  // namespace tops::cpu
