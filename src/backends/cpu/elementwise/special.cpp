// The loops of the special functions (TOPS_SPECIAL_FAMILY), and nextafter.
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/elementwise/elementwise.h"

namespace tops::cpu {
namespace {

// An infinity has so few bits set that a double holds them.
struct NextAfterKernel {
  template <class V> static auto bind(const double* infinity) {
    return [bits = V(*infinity)](V x, V y) { return formula::NextAfter::forward(x, y, bits); };
  }
};

void next_after(Call call) {
  NextAfterCall bits(call);
  const Loop loop = bits.type == TOPS_INT16   ? formula_loop<NextAfterKernel, int16_t, 2>()
                    : bits.type == TOPS_INT32 ? formula_loop<NextAfterKernel, int32_t, 2>()
                                              : formula_loop<NextAfterKernel, int64_t, 2>();
  const auto infinity = static_cast<double>(bits.infinity);
  run_elementwise(call, loop, std::array{bits.x.operand(), bits.y.operand()}, *bits.out.operand(), &infinity);
}

}  // namespace

void add_special(KernelList& kernels) {
#define TOPS_KERNEL(Formula, ...) elementwise_kernel<formula::Formula, false>(),
  static constexpr std::array kKernels = {TOPS_SPECIAL_FAMILY(TOPS_ENTRIES, TOPS_KERNEL)
                                              kernel<next_after>("nextafter")};
#undef TOPS_KERNEL
  kernels.add(kKernels);
}

}  // namespace tops::cpu
