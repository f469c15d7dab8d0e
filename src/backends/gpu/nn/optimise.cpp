// Plans the launch of an optimiser's step.
#include "backends/common/formulas.h"
#include "backends/common/step_call.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/variants.h"
#include "base/checked.h"
// This needs the primitives that common/formulas.h brings.
#include "formula/optimise.h"

namespace tops::gpu {
namespace {

// The formula without a third state, and the one with it.
using FormulaNames = std::array<const char*, 2>;

// The two may be one tensor, and share nothing otherwise.
void start_in_place(Call call, const tops_operand& state, const tops_operand& old) {
  if (state.data != old.data || state.byte_offset != old.byte_offset) copy(call, state, old);
}

void optimise(Call call) {
  const StepCall step(call);
  StepArgs args = {};
  args.count = element_count(step.shape);
  if (args.count == 0) return;

  std::array<const tops_operand*, StepArgs::kOperands> operands = {};
  std::copy_n(step.outputs.begin(), StepArgs::kParam, operands.begin());
  std::copy_n(step.inputs.begin(), StepArgs::kLr - StepArgs::kParam, &operands[StepArgs::kParam]);
  if (step.keeps_third) {
    // A kernel has too few buffers for three states that each go from one tensor to another.
    start_in_place(call, *operands[StepArgs::kNewFirst], *operands[StepArgs::kFirst]);
    start_in_place(call, *step.outputs[kThirdOutput], *step.inputs.back());
    operands[StepArgs::kFirst] = step.outputs[kThirdOutput];
  }
  operands[StepArgs::kLr] = step.lr;
  operands[StepArgs::kStep] = step.step;
  LoopNest nest(step.shape);
  BufferList buffers;
  for (const tops_operand* given : operands) {
    const tops_operand& x = given != nullptr ? *given : *constant<0>();
    const int n = nest.add_operand(broadcast_strides(x, step.shape.rank()));
    args.formats[n] = format_of(x);
    buffers[n] = buffer_of(x);
  }
  if (!is_scalar(*step.lr) || !is_scalar(*step.step)) buffers[StepArgs::kFault] = fault_flag(call);
  nest.sort_by(0);
  nest.merge();
  nest.pad_to(1);
  describe(nest, args.nest);
  for (size_t n = 0; n < step.settings.size(); ++n) {
    args.values[n] = parameter_format(step.settings[n], step.type);
    args.rests[n] = parameter_format(1 - step.settings[n], step.type);
  }

  const auto port = [&](int n) {
    return is_scalar(*step.inputs[n]) ? std::string(kAnyPort) : single_port(*step.inputs[n], args.count);
  };
  launch(call,
         instance("Optimise", static_cast<const FormulaNames*>(call->data)->at(step.keeps_third ? 1 : 0),
                  type_name(step.type), args.count < kMinSpecialised ? 0 : rank_argument(nest), port(0),
                  port(1), port(2), port(3)),
         {ceil_div(args.count, int64_t{StepArgs::kEach} * kBlockThreads)}, args, buffers);
  step.finish(call);
}

#define TOPS_NAMES(Formula, Extended, name) constexpr FormulaNames k##Formula = {#Formula, #Extended};
TOPS_OPTIMISERS(TOPS_NAMES)
#undef TOPS_NAMES

#define TOPS_KERNEL(Formula, Extended, name) kernel(name, entry<checked<optimise>>, nullptr, &k##Formula),
constexpr std::array kKernels = {TOPS_OPTIMISERS(TOPS_KERNEL)};
#undef TOPS_KERNEL

}  // namespace

void add_optimiser(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
