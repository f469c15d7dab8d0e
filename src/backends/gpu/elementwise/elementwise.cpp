// Casts, and kernels for every entry of the elementwise families' lists.
#include "backends/gpu/elementwise/elementwise.h"

#include <vector>

#include "backends/common/formulas.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
// These need the primitives that common/formulas.h brings.
#include "formula/all.h"

namespace tops::gpu {
namespace {

const Elementwise& op_of(Call call) { return *static_cast<const Elementwise*>(call->data); }

void run(Call call, int slot) {
  const Elementwise& op = op_of(call);
  const FormulaCall formula(call, op.spec, slot);
  MapFunction function = {"", formula.type};
  std::array<tops_operand, kMaxBuffers> operands;
  std::vector<const tops_operand*> inputs;
  const auto add_input = [&](const tops_operand& x) {
    inputs.push_back(&(operands[inputs.size()] = x));
    return concat("x[", inputs.size() - 1, "]");
  };
  const auto add_option = [&](int index, int32_t option) {
    function.options.at[index] = option;
    return concat("args.options.at[", index, "]");
  };
  function.expression = op.expression(formula, slot, "V", add_input, add_option);
  map(call, function, std::array{&formula.output}, inputs);
  if (slot == kForward) formula.finish(call);
}

void forward(Call call) {
  if (!run_for_bools(call, op_of(call).spec)) run(call, kForward);
}

void backward(Call call) {
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (call.input_grad(slot) != nullptr) run(call, slot);
  }
}

void next_after(Call call) {
  NextAfterCall bits(call);
  const tops_operand infinity = scalar_operand(bits.infinity);
  map(call, {"NextAfter::forward<V>(x[0], x[1], x[2])", bits.type}, std::array{bits.out.operand()},
      std::array{bits.x.operand(), bits.y.operand(), &infinity});
}

void cast(Call call) { copy(call, *call.output(), *call.input(0), call.flag("saturate")); }

#define TOPS_ENTRY(Formula, ...) Elementwise{#Formula, {__VA_ARGS__}},
constexpr std::array kOps = {TOPS_ELEMENTWISE_OPS(TOPS_ENTRY)};
#undef TOPS_ENTRY

constexpr auto kKernels = [] {
  std::array<tops_kernel, 2 + kOps.size()> kernels = {gpu_kernel<cast>("cast"), gpu_kernel<cast>("copy")};
  for (size_t n = 0; n < kOps.size(); ++n) {
    const ElementwiseSpec& spec = kOps[n].spec;
    kernels[2 + n] = kernel(spec.name, entry<checked<forward>>,
                            spec.has_backward_formulas() ? entry<checked<backward>> : nullptr, &kOps[n]);
  }
  return kernels;
}();

}  // namespace

void add_elementwise(KernelList& kernels) {
  static constexpr std::array kOnBits = {gpu_kernel<next_after>("nextafter")};
  kernels.add(kKernels);
  kernels.add(kOnBits);
}

}  // namespace tops::gpu
