// Plans the launch of an optimiser's step.
#include "backends/common/formulas.h"
#include "backends/common/step_call.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/variants.h"
#include "base/checked.h"
// This needs the primitives that common/formulas.h brings.
#include "formula/optimise.h"

namespace tops::gpu {
namespace {

void optimise(Call call) {
  const StepCall step(call);
  StepArgs args = {};
  args.count = element_count(step.shape);
  if (args.count == 0) return;

  std::array<const tops_operand*, StepArgs::kOperands> operands = {};
  std::ranges::copy(step.inputs, std::ranges::copy(step.outputs, operands.begin()).out);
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
         instance("Optimise", static_cast<const char*>(call->data), type_name(step.type),
                  args.count < kMinSpecialised ? 0 : rank_argument(nest), port(0), port(1), port(2), port(3)),
         {ceil_div(args.count, int64_t{StepArgs::kEach} * kBlockThreads)}, args, buffers);
}

#define TOPS_KERNEL(Formula, name) kernel(name, entry<checked<optimise>>, nullptr, #Formula),
constexpr std::array kKernels = {TOPS_OPTIMISERS(TOPS_KERNEL)};
#undef TOPS_KERNEL

}  // namespace

void add_optimiser(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
