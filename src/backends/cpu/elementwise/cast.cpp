#include "backends/cpu/kernels.h"
#include "backends/cpu/elementwise/driver.h"

namespace tops::cpu {
namespace {

void cast(Call call) { copy(call, *call.output(), *call.input(0), call.flag("saturate")); }

constexpr std::array kKernels = {kernel<cast>("cast"), kernel<cast>("copy")};

}  // namespace

std::span<const tops_kernel> cast_kernels() { return kKernels; }

}  // namespace tops::cpu
