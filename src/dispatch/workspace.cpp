#include "dispatch/workspace.h"

#include <bit>
#include <new>
#include <span>
#include <string_view>

#include "base/checked.h"

namespace tops {
namespace {

class Hash {
 public:
  void add(uint64_t word) { value_ = std::rotl((value_ ^ word) * 0x9e3779b97f4a7c15, 29) + 1; }

  void add(const tops_operand* x) {
    add(x != nullptr ? x->kind << 16 | x->dtype << 8 | x->rank : -1);
    for (int axis = 0; x != nullptr && axis < x->rank; ++axis) {
      add(x->shape[axis]);
      add(x->strides[axis]);
    }
  }

  void add(const tops_attr& attr) {
    add(attr.type);
    add(attr.integer);
    add(std::bit_cast<uint64_t>(attr.real));
    add(attr.count);
    for (int64_t i = 0; i < attr.count; ++i)
      add(attr.type == TOPS_ATTR_FLOATS ? std::bit_cast<int64_t>(attr.reals[i]) : attr.list[i]);
    if (attr.string != nullptr) add(std::hash<std::string_view>()(attr.string));
  }

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

}  // namespace

uint64_t fingerprint(const tops_call& call) {
  Hash hash;
  for (const tops_attr* attr : std::span(call.attrs, call.op->attr_count)) hash.add(*attr);
  for (const tops_operand* x : std::span(call.inputs, call.input_count)) hash.add(x);
  for (const tops_operand* x : std::span(call.outputs, call.output_count)) hash.add(x);
  return hash.value() | 1;
}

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
  // Each is made in place, since copying what has just been written stalls the processor.
  new (&made.shape) Dims(shape.data(), shape.rank());
  new (&made.strides) Dims(row_major_strides(shape));
  new (&made.operand) Operand(rebased({sizeof(tops_operand), TOPS_KIND_DENSE, dtype, shape.rank(),
                                       made.shape.data(), made.strides.data(), nullptr, 0},
                                      *scratch_, offset_ + start.bytes));
  return &made.operand;
}

// The search starts after the last choice found, where it usually ends too. It wraps round for a repeated
// piece.
const KernelChoice* Workspace::replay_choice(const tops_op& op, tops_pass pass, uint64_t problem) {
  if (replaying_ == nullptr) return nullptr;
  const std::vector<KernelChoice>& choices = replaying_->choices;
  for (size_t tried = 0, at = next_choice_; tried < choices.size(); ++tried, ++at) {
    if (at == choices.size()) at = 0;
    const KernelChoice& choice = choices[at];
    if (choice.problem != problem || choice.op != &op || choice.pass != pass) continue;
    next_choice_ = at + 1;
    return &choice;
  }
  return nullptr;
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
