#include "dispatch/workspace.h"

#include "base/checked.h"

namespace tops {

void Workspace::begin_dry_run(Script& script) {
  written_ = &script;
  followed_ = nullptr;
  depth_ = {};
}

void Workspace::reserve(const Script& script) {
  temporaries_.resize(std::max<size_t>(temporaries_.size(), script.deepest.count));
}

void Workspace::follow(const Script& script, const Operand& scratch, int64_t offset) {
  written_ = nullptr;
  followed_ = &script;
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
  if (written_ != nullptr) {
    Depth& deepest = written_->deepest;
    deepest = {std::max(deepest.bytes, depth_.bytes), std::max(deepest.count, depth_.count)};
    return nullptr;
  }
  if (depth_.bytes > followed_->deepest.bytes || depth_.count > followed_->deepest.count) return nullptr;
  Temporary& made = temporaries_[start.count];
  made.shape = shape;
  made.strides = row_major_strides(shape);
  made.operand = placed({sizeof(tops_operand), TOPS_KIND_DENSE, dtype, shape.rank(), made.shape.data(),
                         made.strides.data(), nullptr, 0},
                        *scratch_, offset_ + start.bytes);
  return &made.operand;
}

const Workspace::Choice* Workspace::recall(const tops_op& op, tops_pass pass) {
  if (followed_ == nullptr || next_choice_ == followed_->choices.size()) return nullptr;
  const Choice& choice = followed_->choices[next_choice_];
  if (choice.op != &op || choice.pass != pass) return nullptr;
  ++next_choice_;
  return &choice;
}

size_t Workspace::note(const Choice& choice) {
  if (written_ == nullptr) return 0;
  written_->choices.push_back(choice);
  return written_->choices.size() - 1;
}

void Workspace::forget(size_t noted) {
  if (written_ != nullptr) written_->choices.resize(noted);
}

}  // namespace tops
