#include "graph/executor/run.h"

#include "dispatch/collective_scope.h"
#include "dispatch/transfer.h"
#include "platform/team.h"
#include "platform/thread_count.h"

namespace tops::graph {
namespace {

// Gathering a team and dismissing it cost about as much as two loops without one.
constexpr int64_t kMinTeamLoops = 3;

// A plugin's kernel may use OpenMP or threads of its own, and a collective waits for other processes. So
// neither should find the processors taken by a team. A dynamic op is not prepared, so its kernel is not
// known.
bool suits_team(const BoundSegment::Step& step) {
  if (step.node->is_dynamic()) return false;
  return std::ranges::all_of(step.preparation->choices, [](const KernelChoice& choice) {
    const Backend* backend = choice.kernel->backend;
    return !choice.op->is_collective && (backend != nullptr ? backend->is_built_in : choice.op->is_built_in);
  });
}

// How many of the first steps should share a team, judging by their last run. The first and the last of them
// have parallel loops, so that no thread is woken early or kept late.
size_t steps_for_team(std::span<const BoundSegment::Step> steps) {
  if (steps.front().loops == 0) return 0;
  size_t count = 0;
  int64_t loops = 0;
  for (size_t i = 0; i < steps.size() && suits_team(steps[i]); ++i) {
    loops += steps[i].loops;
    if (steps[i].loops > 0) count = i + 1;
  }
  return loops >= kMinTeamLoops ? count : 0;
}

}  // namespace

void Run::execute(Pool& pool, GivenTensors inputs, GivenResults outputs) {
  std::optional<Pool::Loan> loan;
  try {
    if (stream_.is_cancelled()) fail_cancelled();
    Runner& runner = loan.emplace(pool).runner();
    checks_.check(inputs, outputs, runner.arguments);
    program_.folding.run(stream_);
    loan->wait_for_turn();
    run_segments(*loan, inputs, outputs);
    for (int i = 0; i < outputs.count; ++i) {
      if (outputs[i] == nullptr) outputs.entries[i] = runner.created[inputs.count + i].release();
    }
  } catch (...) {
    OwnedError error = caught_error();
    refuse_collectives(error->message);
    throw ForeignError{error.release()};
  }
}

void Run::run_segments(Pool::Loan& loan, GivenTensors inputs, GivenResults outputs) {
  Runner& runner = loan.runner();
  Binding& binding = loan.bind(inputs);
  std::copy_n(inputs.entries, inputs.count, runner.blocks.begin());
  if (stream_.queue() != nullptr) {
    for (const Use& use : runner.arguments.uses) hold_.add(use.tensor);
    for (const Use& use : checks_.bound()) hold_.add(use.tensor);
  }
  binding.workspace().loop_times = profile_ != nullptr ? &profile_->start(stream_) : nullptr;
  for (const Segment& segment : program_.segments) {
    BoundSegment& bound =
        &segment == program_.segments.data() ? binding.start(inputs) : binding.next(segment);
    provide_results(segment, bound, runner, outputs);
    const tops_tensor& arena = loan.arena(bound.arena_bytes);
    hold_.add(&arena);
    binding.place(bound, arena, runner.blocks);
    run_steps(bound, binding.workspace(), arena, loan);
    if (&segment != &program_.segments.back())
      use_results(*bound.steps.back().node, binding, runner, outputs);
    for (const Block block : segment.last_uses) runner.created[block] = {};
  }
  if (profile_ != nullptr) profile_->finish();
}

void Run::provide_results(const Segment& segment, const BoundSegment& bound, Runner& runner,
                          GivenResults outputs) {
  for (size_t i = 0; i < segment.results.size(); ++i) {
    const Block block = segment.results[i].block;
    const tops_tensor& layout = *bound.results[i];
    const int output = program_.output_of(block);
    if (output >= 0 && outputs[output] != nullptr) {
      checks_.check_output(output, *(runner.blocks[block] = outputs[output]), layout);
    } else {
      runner.blocks[block] = (runner.created[block] = stream_.create(layout.dtype, layout.own_shape)).get();
      hold_.add(runner.blocks[block]);
    }
  }
}

void Run::run_steps(BoundSegment& bound, Workspace& workspace, const tops_tensor& arena, Pool::Loan& loan) {
  const Threads& threads = stream_.threads();
  // Where the runs alone keep the processors busy, their threads would only wait for one another.
  const int crowd = threads.pool == nullptr ? std::max(processor_count() / 2, 1) : INT32_MAX;
  const bool may_gather = threads.pool == nullptr && threads.count > 1;
  std::span steps(bound.steps);
  for (BoundSegment::Step& step : steps) {
    if (step.loops < 0) step.loops = loan.runner().loops[step.index];
  }
  const auto run_next = [&] {
    run_step(steps.front(), bound, workspace, arena, loan.runner());
    steps = steps.subspan(1);
  };
  while (!steps.empty()) {
    workspace.is_serial = loan.running() > crowd;
    const size_t shared = may_gather && !workspace.is_serial ? steps_for_team(steps) : 0;
    if (shared == 0) {
      run_next();
      continue;
    }
    Team::gather(threads.count, [&] {
      for (size_t i = 0; i < shared && loan.running() <= crowd; ++i) run_next();
    });
  }
}

void Run::run_step(BoundSegment::Step& step, BoundSegment& bound, Workspace& workspace,
                   const tops_tensor& arena, Runner& runner) {
  workspace.begin_replay(*step.preparation, arena, step.scratch);
  workspace.loops = 0;
  workspace.progress.start_step(static_cast<int64_t>(step.index), std::ssize(program_.steps()),
                                step.index >= program_.first_commit);
  tops_tensor** operands = bound.operands.data() + step.first_operand;
  started_ = step.index + 1;
  if (profile_ != nullptr) profile_->start_step(*step.node, *step.preparation, operands);
  run_node(*step.node, step.command, stream_, operands, workspace);
  runner.loops[step.index] = step.loops = workspace.loops;
  if (step.node->is_dynamic()) own_results(*step.node, operands + step.node->reads.size(), runner);
  if (profile_ != nullptr) profile_->end_step(stream_);
}

void Run::own_results(const Node& dynamic, tops_tensor** made, Runner& runner) const {
  for (const Id value : dynamic.writes) {
    TensorRef result(std::exchange(*made++, nullptr));
    if (value == kNoId) continue;
    runner.blocks[block_of(value)] = result.get();
    runner.created[block_of(value)] = std::move(result);
  }
}

// The op has allocated its results itself, so an output that the caller gave gets a copy. That is
// a part of its step, so it too runs to its end once the run has written the caller's tensors.
void Run::use_results(const Node& dynamic, Binding& binding, Runner& runner, GivenResults outputs) {
  for (const Id value : dynamic.writes) {
    if (value == kNoId) continue;
    const tops_tensor* result = runner.blocks[block_of(value)];
    hold_.add(result);
    binding.set_result(value, *result);
    const int output = program_.output_of(block_of(value));
    if (output < 0 || outputs[output] == nullptr) continue;
    checks_.check_output(output, *outputs[output], *result);
    run_copy(stream_, *result, *outputs.entries[output], &binding.workspace());
  }
}

// The other ranks of each communicator wait at its next step, unless that is the one that failed.
void Run::refuse_collectives(std::string_view reason) const {
  const std::span steps = std::span(program_.steps()).subspan(started_ > 0 ? started_ - 1 : 0);
  const auto number_of = [](const Node& step) {
    return step.is_collective() ? communicator_of(step.command) : TOPS_ALONE;
  };
  for (auto step = steps.begin() + (started_ > 0 ? 1 : 0); step != steps.end(); ++step) {
    if (step->is_collective() && std::ranges::find(steps, number_of(*step), number_of) == step)
      CollectiveScope(step->command).refuse(reason);
  }
}

}  // namespace tops::graph
