#include "graph/executor/binding.h"

#include "core/constant.h"

namespace tops::graph {

void write_key(const Program& program, GivenTensors inputs, SizeKey& key) {
  key.clear();
  for (int i = 0; i < inputs.count; ++i) {
    if (!program.r.varies(program.r.inputs[i].value)) continue;
    const tops_tensor& x = *inputs[i];
    if (is_scalar(x)) key.push_back(static_cast<int64_t>(x.scalar_bits[0]));
    for (int axis = 0; axis < x.rank; ++axis)
      key.insert(key.end(), {x.shape[axis], x.shape[axis] > 1 ? x.strides[axis] : 0});
  }
}

Binding::Binding(const Program& program, tops_stream& stream, GivenTensors inputs, bool are_recorded)
    : program_(program),
      values_(program.r),
      binder_(std::make_unique<Binder>(program, stream, values_, workspace_)) {
  write_key(program, inputs, key_);
  for (int i = 0; i < inputs.count; ++i) {
    const Id id = program.r.inputs[i].value;
    Value& value = values_.values[id];
    // Only a named scalar is bound with a run's value, so that the binding serves for all the others.
    const tops_tensor& x = value.varies ? *inputs[i] : *value.tensor;
    if (value.is_scalar_input) {
      value.tensor = scalar_tensor(x.dtype, &x.scalar_bits);
    } else if (value.varies) {
      binder_->inference().set_layout(id, x);
    }
  }
  binder_->inference().check_input_axes();
  first_ = binder_->bind(program.segments.front(), are_recorded);
  after_first_ = binder_->inference().cursor;
  if (program.segments.size() > 1) return;
  // The layouts are of no more use, and are half of a binding's memory. Converting a scalar needs only types.
  binder_.reset();
  for (Id id = 0; id < std::ssize(values_.values); ++id) {
    Value& value = values_.values[id];
    if (value.varies && !is_scalar(*value.tensor)) value.tensor = program.r.values[id].tensor;
  }
}

BoundSegment& Binding::start(GivenTensors inputs) {
  for (int i = 0; i < inputs.count; ++i) {
    const Value& value = values_.values[program_.r.inputs[i].value];
    if (value.is_scalar_input) value.tensor->scalar_bits = inputs[i]->scalar_bits;
  }
  if (binder_) binder_->inference().cursor = after_first_;
  workspace_.progress.start_run();
  first_.scalars.update(values_);
  return first_;
}

BoundSegment& Binding::next(const Segment& segment) {
  later_ = {};
  later_ = binder_->bind(segment, false);
  later_.scalars.update(values_);
  return later_;
}

void Binding::place(BoundSegment& segment, const tops_tensor& arena,
                    std::span<const tops_tensor* const> blocks) {
  const auto point = [](const BoundSegment::Placed& placed, const tops_tensor& memory) {
    static_cast<Operand&>(*placed.tensor) = rebased(*placed.tensor, memory, placed.offset);
  };
  if (&segment != &first_ || first_arena_ != arena.data) {
    for (const BoundSegment::Placed& placed : segment.in_arena) point(placed, arena);
    if (&segment == &first_) first_arena_ = arena.data;
  }
  for (const BoundSegment::Placed& placed : segment.in_blocks) {
    const tops_tensor& memory = *blocks[placed.block];
    point(placed, memory);
    // Kernels find a constant's derived forms through its storage.
    if (is_constant(memory)) placed.tensor->storage = memory.storage;
  }
}

void Binding::finish() noexcept {
  for (const BoundSegment::Placed& placed : first_.in_blocks) placed.tensor->storage = {};
  if (binder_) later_ = {};
}

}  // namespace tops::graph
