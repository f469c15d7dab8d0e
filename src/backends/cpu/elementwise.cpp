// The light elementwise families' kernels, and the calls of all.
#include "backends/cpu/elementwise.h"

#include "backends/cpu/map.h"

namespace tops::cpu {
namespace {

void run(Call call, const Elementwise& op, int slot) {
  const FormulaCall formula(call, op.spec, slot);
  const BlocksByType& blocks = slot == kForward ? op.forward : op.backward[slot];
  const tops_dtype type = blocks[formula.type] != nullptr ? formula.type : TOPS_FLOAT32;
  const Loop loop = {blocks[type], static_cast<int>(formula.inputs().size()), type,
                     op.spec.gives_bool() ? TOPS_BOOL : type};
  map(call, loop, formula.inputs(), formula.output, formula.attrs.data());
}

const Elementwise& op_of(Call call) { return *static_cast<const Elementwise*>(call->data); }

}  // namespace

void elementwise_forward(Call call) {
  if (!run_for_bools(call, op_of(call).spec)) run(call, op_of(call), kForward);
}

void elementwise_backward(Call call) {
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (call.input_grad(slot) != nullptr) run(call, op_of(call), slot);
  }
}

std::span<const tops_kernel> elementwise_kernels() {
#define TOPS_KERNEL(Formula, ...) elementwise_kernel<formula::Formula, true>(),
  static constexpr std::array kKernels = {TOPS_LIGHT_FAMILIES(TOPS_ENTRIES, TOPS_KERNEL)};
#undef TOPS_KERNEL
  return kKernels;
}

}  // namespace tops::cpu
