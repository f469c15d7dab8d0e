#include "dispatch/workspace.h"

#include "base/checked.h"

namespace tops {

void Workspace::begin(Phase phase, Preparation* recording, const Preparation* replaying,
                      const Operand* scratch) {
  phase_ = phase;
  recording_ = recording;
  replaying_ = replaying;
  scratch_ = scratch;
  offset_ = 0;
  depth_ = {};
  next_choice_ = 0;
}

void Workspace::begin_prepare(Preparation& record, const Operand& nowhere) {
  begin(Phase::Prepare, &record, nullptr, nowhere.device->driver != nullptr ? &nowhere : nullptr);
}

void Workspace::begin_dry_run(Preparation& record) { begin(Phase::DryRun, &record, nullptr, nullptr); }

void Workspace::begin_replay(const Preparation& record, const Operand& scratch, int64_t offset) {
  begin(Phase::Replay, nullptr, &record, &scratch);
  offset_ = offset;
}

const Operand* Workspace::temporary(tops_dtype dtype, const Dims& shape) {
  const ScratchDepth start = depth_;
  const int64_t units = std::max<int64_t>(ceil_div(dense_bytes(dtype, shape), kPlanAlignment), 1);
  depth_ = {checked_add(start.bytes, checked_mul(units, kPlanAlignment, "a temporary"), "the scratch"),
            start.count + 1};
  if (recording_ != nullptr) {
    ScratchDepth& peak = recording_->peak;
    peak = {std::max(peak.bytes, depth_.bytes), std::max(peak.count, depth_.count)};
    while (std::ssize(temporaries_) < depth_.count) temporaries_.emplace_back();
  } else if (depth_.bytes > replaying_->peak.bytes || depth_.count > replaying_->peak.count) {
    return nullptr;
  }
  if (scratch_ == nullptr) return nullptr;
  Temporary& made = temporaries_[start.count];
  made.shape = shape;
  made.strides = row_major_strides(shape);
  made.operand = rebased({sizeof(tops_operand), TOPS_KIND_DENSE, dtype, shape.rank(), made.shape.data(),
                          made.strides.data(), nullptr, 0},
                         *scratch_, offset_ + start.bytes);
  return &made.operand;
}

const KernelChoice* Workspace::replay_choice(const tops_op& op, tops_pass pass) {
  if (replaying_ == nullptr || next_choice_ == replaying_->choices.size()) return nullptr;
  const KernelChoice& choice = replaying_->choices[next_choice_];
  if (choice.op != &op || choice.pass != pass) return nullptr;
  ++next_choice_;
  return &choice;
}

size_t Workspace::record_choice(const KernelChoice& choice) {
  if (recording_ == nullptr) return 0;
  recording_->choices.push_back(choice);
  return recording_->choices.size() - 1;
}

void Workspace::drop_choices(size_t first) {
  if (recording_ != nullptr) recording_->choices.resize(first);
}

void* Workspace::keep_state(size_t choice, int64_t bytes) {
  if (recording_->choices[choice].state != nullptr) fail(TOPS_ERROR_INTERNAL, "state may be kept only once");
  if (bytes < 0) fail(TOPS_ERROR_ARGUMENT, "the state's size is negative: ", bytes);
  void* state = recording_->states.emplace_front(bytes / sizeof(std::max_align_t) + 1).data();
  recording_->choices[choice].state = state;
  return state;
}

}  // namespace tops
