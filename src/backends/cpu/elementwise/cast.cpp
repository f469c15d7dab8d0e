// cast and copy.
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/kernels.h"

namespace tops::cpu {
namespace {

void cast(Call call) { copy(call, *call.output(), *call.input(0), call.flag("saturate")); }

constexpr std::array kKernels = {kernel<cast>("cast"), kernel<cast>("copy")};

}  // namespace

void add_cast(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::cpu
