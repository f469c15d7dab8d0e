#include "graph/executor/plan.h"

#include <tuple>

#include "base/call.h"
#include "dispatch/collective_scope.h"
#include "graph/ir/dot.h"
#include "graph/passes/fusion.h"
#include "graph/passes/schedule.h"

using namespace tops;
using namespace tops::graph;

namespace {

Recording into_steps(Recording recording, tops_stream& stream, const tops_compile_options& options) {
  if (stream.graph() != nullptr)
    fail(TOPS_ERROR_ARGUMENT, "a graph's stream only records, so no plan can run on it");
  if (&stream.device() != recording.device) {
    fail(TOPS_ERROR_DEVICE, "the graph is on ", recording.device->name, " but the stream is on ",
         stream.device().name);
  }
  drop_past(recording);
  prune(recording);
  check_past_results(recording);
  if (options.no_fusion == 0) fuse(recording, stream);
  hoist_writes(recording);
  return recording;
}

}  // namespace

tops_plan::tops_plan(Recording recording, tops_stream& stream, const tops_compile_options& options)
    : stream_(Ref<tops_stream>::share(&stream)),
      program_(into_steps(std::move(recording), stream, options)),
      scalars_(program_),
      checks_(program_),
      created_(program_.outputs.size()) {
  const InPlaceRoots roots = share_in_place(program_);
  dry_run(program_, roots, stream, dry_runs_, workspace_);
  std::vector<int64_t> scratch_bytes;
  scratch_bytes.reserve(dry_runs_.of_step.size());
  for (const Preparation* record : dry_runs_.of_step) scratch_bytes.push_back(record->peak.bytes);
  arena_ = plan_memory(program_, roots, scratch_bytes);
  memory_ = stream.create(TOPS_UINT8, {arena_.bytes});
  tops_stream::Hold(stream).add(memory_.get());  // its allocation is queued work too
  place_values(roots);
  const auto commits = [&](const Node& node) {
    return std::ranges::any_of(node.writes,
                               [&](Id value) { return value != kNoId && !program_.is_intermediate(value); });
  };
  first_commit_ = std::ranges::find_if(program_.nodes, commits) - program_.nodes.begin();

  info_ = {sizeof(info_),
           static_cast<int32_t>(program_.inputs.size()),
           static_cast<int32_t>(program_.outputs.size()),
           0,
           std::ssize(program_.nodes),
           arena_.bytes};
  for (const Node& node : program_.nodes)
    info_.command_count += node.fusion ? std::ssize(node.fusion->members) : 1;
}

void tops_plan::place_values(const InPlaceRoots& roots) {
  constexpr int kFixed = -1;
  const Recording& r = program_;
  std::vector<int> arguments(roots.size(), kFixed);
  for (int i = 0; i < std::ssize(r.inputs); ++i) {
    if (r.buffer_of(r.inputs[i]) != kNoId) arguments[r.buffer_of(r.inputs[i])] = i;
  }
  for (Id buffer = 0; buffer < std::ssize(roots); ++buffer) {
    const int output = arena_.outputs[roots[buffer]];
    if (output != Arena::kNoOutput) arguments[buffer] = static_cast<int>(r.inputs.size()) + output;
  }
  tensors_.resize(r.values.size());
  const auto place = [&](Id value) {
    const Id buffer = r.buffer_of(value);
    if (buffer == kNoId || r.buffers[buffer].kind == Buffer::Kind::Bound) return r.values[value].tensor;
    const int64_t offset = r.offset_of(value);
    if (arguments[buffer] == kFixed)
      return tensor_at(r.tensor(value), *memory_, arena_.offsets[roots[buffer]] + offset);
    // Each run points it at that run's argument. Until then, any offset will do at which its negative strides
    // stay above the start of memory.
    TensorRef tensor = tensor_at(r.tensor(value), *memory_, r.tensor(value).byte_offset);
    argument_operands_.push_back({tensor.get(), arguments[buffer], offset});
    return tensor;
  };
  for (const Node& node : r.nodes) {
    for (const auto* values : {&node.reads, &node.writes}) {
      for (const Id value : *values) {
        if (value != kNoId && !tensors_[value]) tensors_[value] = place(value);
        operands_.push_back(value != kNoId ? tensors_[value].get() : nullptr);
      }
    }
  }
}

void tops_plan::run(GivenTensors inputs, GivenResults outputs) {
  tops_stream::Hold hold(*stream_);  // it may drop tensors, whose release callbacks must find the lock free
  const std::lock_guard lock(run_mutex_);
  size_t started = 0;
  try {
    if (stream_->is_cancelled()) fail_cancelled();
    workspace_.progress.start_run();
    checks_.check(inputs, outputs);
    scalars_.set(inputs, *stream_);
    for (int i = 0; i < outputs.count; ++i) {
      const tops_tensor& like = program_.tensor(program_.outputs[i]);
      // A run that a fork has cut short leaves its own here, perhaps half released.
      std::ignore = created_[i].release();
      if (outputs[i] == nullptr) created_[i] = stream_->create(like.dtype, like.own_shape);
      hold.add(created_[i].get());
    }
    const auto argument = [&](int i) -> const tops_tensor& {
      if (i < inputs.count) return *inputs[i];
      return outputs[i - inputs.count] != nullptr ? *outputs[i - inputs.count] : *created_[i - inputs.count];
    };
    for (const ArgumentOperand& each : argument_operands_)
      static_cast<Operand&>(*each.tensor) = rebased(*each.tensor, argument(each.argument), each.offset);
    if (stream_->queue() != nullptr) {
      hold.add(memory_.get());
      for (int i = 0; i < inputs.count + outputs.count; ++i) hold.add(&argument(i));
      for (const TensorRef& tensor : tensors_) hold.add(tensor.get());
    }
    tops_tensor** operands = operands_.data();
    for (size_t at = 0; at < program_.nodes.size(); ++at) {
      const Node& node = program_.nodes[at];
      workspace_.begin_replay(*dry_runs_.of_step[at], *memory_, arena_.scratch[at]);
      workspace_.progress.start_step(static_cast<int64_t>(at), info_.step_count, at >= first_commit_);
      ++started;
      run_node(node, *stream_, operands, workspace_);
      operands += node.reads.size() + node.writes.size();
    }
  } catch (...) {
    std::ranges::fill(created_, TensorRef());
    OwnedError error = caught_error();
    refuse_collectives(started, error->message);
    throw ForeignError{error.release()};
  }
  for (int i = 0; i < outputs.count; ++i) {
    if (created_[i]) outputs.entries[i] = created_[i].release();
  }
}

// The other ranks of each communicator wait at its next step, unless that is the one that failed.
void tops_plan::refuse_collectives(size_t started, std::string_view reason) const {
  const std::span steps = std::span(program_.nodes).subspan(started > 0 ? started - 1 : 0);
  const auto number_of = [](const Node& step) {
    return step.is_collective() ? communicator_of(step.command) : TOPS_ALONE;
  };
  for (auto step = steps.begin() + (started > 0 ? 1 : 0); step != steps.end(); ++step) {
    if (step->is_collective() && std::ranges::find(steps, number_of(*step), number_of) == step)
      CollectiveScope(step->command).refuse(reason);
  }
}

const char* tops_plan::dot() const {
  const ForkDelayingLock lock(dot_mutex_);
  if (dot_.empty()) dot_ = to_dot(program_, info_.peak_bytes);
  return dot_.c_str();
}
