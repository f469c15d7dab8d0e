#include "dispatch/workspace.h"

#include "base/checked.h"

namespace tops {

void Workspace::begin_dry_run(DryRunRecord& record) {
  recording_ = &record;
  replaying_ = nullptr;
  depth_ = {};
}

void Workspace::reserve(const DryRunRecord& record) {
  temporaries_.resize(std::max<size_t>(temporaries_.size(), record.peak.count));
}

void Workspace::begin_replay(const DryRunRecord& record, const Operand& scratch, int64_t offset) {
  recording_ = nullptr;
  replaying_ = &record;
  scratch_ = &scratch;
  offset_ = offset;
  depth_ = {};
  next_choice_ = 0;
}

const Operand* Workspace::temporary(tops_dtype dtype, const Dims& shape) {
  const Depth start = depth_;
  const int64_t units = std::max<int64_t>(ceil_div(dense_bytes(dtype, shape), kPlanAlignment), 1);
  depth_ = {checked_add(start.bytes, checked_mul(units, kPlanAlignment, "a temporary"), "the scratch"),
            start.count + 1};
  if (recording_ != nullptr) {
    Depth& peak = recording_->peak;
    peak = {std::max(peak.bytes, depth_.bytes), std::max(peak.count, depth_.count)};
    return nullptr;
  }
  if (depth_.bytes > replaying_->peak.bytes || depth_.count > replaying_->peak.count) return nullptr;
  Temporary& made = temporaries_[start.count];
  made.shape = shape;
  made.strides = row_major_strides(shape);
  made.operand = rebased({sizeof(tops_operand), TOPS_KIND_DENSE, dtype, shape.rank(), made.shape.data(),
                          made.strides.data(), nullptr, 0},
                         *scratch_, offset_ + start.bytes);
  return &made.operand;
}

const Workspace::KernelChoice* Workspace::replay_choice(const tops_op& op, tops_pass pass) {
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

}  // namespace tops
