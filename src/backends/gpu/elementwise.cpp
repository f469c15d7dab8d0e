// Casts, and kernels for every entry of the elementwise families' lists.
#include <vector>

#include "backends/common/formula_call.h"
#include "backends/common/formulas.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/map.h"
// These need the primitives that common/formulas.h brings.
#include "formula/all.h"

namespace tops::gpu {
namespace {

struct Elementwise {
  const char* formula;
  ElementwiseSpec spec;
};

const Elementwise& op_of(Call call) { return *static_cast<const Elementwise*>(call->data); }

// A float attribute becomes one more input, and any other an option.
void run(Call call, int slot) {
  constexpr std::array kMembers = {"forward", "backward", "backward_second", "backward_third"};
  const Elementwise& op = op_of(call);
  const FormulaCall formula(call, op.spec, slot);
  MapFunction function = {concat(op.formula, "::", kMembers[slot + 1], "<V>("), formula.type};
  std::vector<const tops_operand*> inputs;
  const auto add_input = [&](const tops_operand* x) {
    function.expression += concat(inputs.empty() ? "" : ", ", "x[", inputs.size(), "]");
    inputs.push_back(x);
  };
  for (const tops_operand* x : formula.inputs()) add_input(x);
  std::array<tops_operand, 3> constants;
  for (int i = 0; i < op.spec.attr_count(); ++i) {
    if (op.spec.attrs[i].type == TOPS_ATTR_FLOAT) {
      add_input(&(constants[i] = scalar_operand(formula.attrs[i])));
    } else {
      function.options.at[i] = static_cast<int32_t>(formula.attrs[i]);
      function.expression += concat(", options.at[", i, "]");
    }
  }
  function.expression += ")";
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

void cast(Call call) { copy(call, *call.output(), *call.input(0), call.flag("saturate")); }

#define TOPS_ENTRY(Formula, ...) Elementwise{#Formula, {__VA_ARGS__}},
constexpr std::array kOps = {TOPS_ELEMENTWISE_OPS(TOPS_ENTRY)};
#undef TOPS_ENTRY

constexpr auto kKernels = [] {
  std::array<tops_kernel, 2 + kOps.size()> kernels = {gpu_kernel<cast>("cast"), gpu_kernel<cast>("copy")};
  for (size_t n = 0; n < kOps.size(); ++n) {
    const ElementwiseSpec& spec = kOps[n].spec;
    kernels[2 + n] = {sizeof(tops_kernel), spec.name, entry<checked<forward>>,
                      spec.has_backward_formulas() ? entry<checked<backward>> : nullptr, &kOps[n]};
  }
  return kernels;
}();

}  // namespace

std::span<const tops_kernel> elementwise_kernels() { return kKernels; }

}  // namespace tops::gpu
