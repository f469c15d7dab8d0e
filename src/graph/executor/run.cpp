#include "graph/executor/run.h"

#include "dispatch/collective_scope.h"
#include "dispatch/transfer.h"
#include "platform/thread_count.h"

namespace tops::graph {

void Run::execute(Pool& pool, GivenTensors inputs, GivenResults outputs) {
  std::optional<Pool::Loan> loan;
  try {
    if (stream_.is_cancelled()) fail_cancelled();
    Runner& runner = loan.emplace(pool).runner();
    checks_.check(inputs, outputs, runner.arguments);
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
  if (profile_ != nullptr) profile_->start(stream_);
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
  // Where the runs alone keep the processors busy, their threads would only wait for one another.
  const int crowd = stream_.threads().pool == nullptr ? std::max(processor_count() / 2, 1) : INT32_MAX;
  for (const BoundSegment::Step& step : bound.steps) {
    workspace.begin_replay(*step.preparation, arena, step.scratch);
    workspace.team = loan.running() > crowd ? 1 : 0;
    workspace.progress.start_step(static_cast<int64_t>(step.index), std::ssize(program_.steps()),
                                  step.index >= program_.first_commit);
    tops_tensor** operands = bound.operands.data() + step.first_operand;
    started_ = step.index + 1;
    if (profile_ != nullptr) profile_->start_step(*step.node, *step.preparation, operands);
    run_node(*step.node, step.command, stream_, operands, workspace);
    if (step.node->is_dynamic()) own_results(*step.node, operands + step.node->reads.size(), loan.runner());
    if (profile_ != nullptr) profile_->end_step(stream_);
  }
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
