// The steps of lstm and gru: a matmul and a launch of the cell for each phase.
#include "backends/gpu/sequence/sequence.h"

namespace tops::gpu {
namespace {

using formula::kCellFactors;
using formula::kCellProducts;

void run_steps(Call call, const RecurrentCall& problem, const RecurrentPass& pass) {
  const int64_t units = problem.units;
  const bool is_backward = pass.is_backward();
  auto arrays = problem.arrays;
  for (const int n : {kCellProducts, kCellFactors})
    arrays[n] = {call.temporary(problem.type, {problem.batch, problem.gates * units}), problem.gates * units};
  const auto first_parts = [&](int n, int64_t parts) {
    return View(*arrays[n].memory).slice(1, 0, parts * units);
  };
  if (!is_backward) call.run("cast", {problem.state(0).operand()}, first_parts(kCellFactors, 1).operand());
  // Each product then reads the type that it computes in.
  const tops_operand& weights = row_major_as(call, *call.input(RecurrentLayout::kWeightHh), problem.type);

  CellArgs args = {};
  BufferList buffers;
  for (size_t n = 0; n < arrays.size(); ++n) {
    if (arrays[n].memory != nullptr) buffers[n] = buffer_of(*arrays[n].memory);
    args.sample_strides[n] = arrays[n].sample_stride;
    args.step_strides[n] = arrays[n].step_stride;
  }
  bind_lengths(problem.lengths, args, buffers);
  args.limit = parameter_format(problem.limit, problem.type);
  args.units = units;
  args.count = problem.batch * units;
  args.steps = problem.steps;
  args.has_peephole = problem.has_peephole ? 1 : 0;
  args.saves = pass.saves ? 1 : 0;

  const std::string kernel = instance("RecurrentStage", type_name(problem.type));
  const auto run = [&](int64_t n, const CellPhase& phase, formula::CellStage stage) {
    if (!is_backward || n > 0 || stage == formula::kResetGradient) {
      View rows = View(weights).slice(0, phase.first_gate * units, phase.gates * units);
      call.run("matmul",
               {first_parts(kCellFactors, is_backward ? phase.gates : 1).operand(),
                (is_backward ? rows : rows.transpose(0, 1)).operand()},
               first_parts(kCellProducts, is_backward ? 1 : phase.gates).operand());
    }
    args.step = problem.step_at(pass, n);
    args.earlier = problem.step_at(pass, n - 1);
    args.stage = stage;
    launch(call, kernel, thread_for_each(args.count), args, buffers);
  };
  for (int64_t n = 0; n < (call.is_preparing() ? 1 : problem.steps); ++n) {
    for (const CellPhase& phase : pass.phases) run(n, phase, phase.stage);
  }
  if (is_backward) run(problem.steps, pass.phases[0], formula::kFirstStateGradient);
}

void forward(Call call) { RecurrentCall(call).forward(run_steps); }
void backward(Call call) { RecurrentCall(call).backward(run_steps); }

constexpr std::array kKernels = {gpu_kernel<forward, backward>("lstm"), gpu_kernel<forward, backward>("gru")};

}  // namespace

void add_recurrent(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
