// Forward calls: a caller's, a kernel's nested ones, and inference alone.
#include "core/sized.h"
#include "dispatch/calls.h"
#include "dispatch/checks.h"
#include "dispatch/collective_scope.h"
#include "dispatch/dispatch.h"
#include "dispatch/transfer.h"

namespace tops {
namespace {

// Far deeper than decompositions that end ever nest, and shallow enough for a small stack.
constexpr int kMaxDepth = 16;

Role inputs_of(const Frame& frame) { return {"input", frame.def.inputs, frame.in}; }
Role outputs_of(const Frame& frame) { return {"output", frame.def.outputs, frame.out}; }

// The caller's nulls count in a variadic output, since they ask for new tensors.
template <class T> int output_entry_count(const Slots& slots, Given<T> given) {
  const int count = entry_count(slots, given, "outputs");
  return slots.variadic ? std::max(count, given.count) : count;
}

void check_inputs_have_values(const Role& inputs) {
  for (int i = 0; i < inputs.operands.size(); ++i) {
    if (inputs.operands[i] != nullptr && inputs.operands[i]->kind == TOPS_KIND_SHAPE) {
      fail(TOPS_ERROR_SLOTS, Entry{inputs, i}, " is shape-only, but its values are needed",
           symbol_remark(*inputs.operands[i]));
    }
  }
}

void check_given_output(const Frame& frame, const Role& inputs, const Entry& output) {
  if (frame.def.has(TOPS_OP_DYNAMIC_SHAPE)) {
    fail(TOPS_ERROR_SLOTS, output, " must be null: its size depends on the data, so the op allocates it");
  }
  const OutputInference& inference = frame.output_inferences[output.index];
  check_shape(output, inference.shape);
  check_dtype(output, inference.dtype);
  if (is_long_list(output.role)) return;
  check_against(output, inputs, frame.def.outputs.at(output.index).in_place);
  for (int i = 0; i < output.index; ++i) check_pair(output, {output.role, i}, InPlace::Refused);
}

// All that is checked of a caller's operands and of a kernel's alike.
void check_and_infer(Frame& frame) {
  const Role inputs = inputs_of(frame);
  const Role outputs = outputs_of(frame);
  check_input_slots(frame.def, inputs);
  check_inputs_have_values(inputs);
  check_writable(outputs);
  frame.infer();
  for (int i = 0; i < frame.output_count; ++i) {
    if (frame.out[i] != nullptr) check_given_output(frame, inputs, {outputs, i});
  }
  if (!is_long_list(outputs)) return;
  check_list(frame, outputs, {&inputs}, [&](const Entry& output, const Entry& other) {
    const bool may_be = &other.role == &inputs &&
                        inputs.slots.selects(frame.def.outputs.at(output.index).in_place, other.index);
    return may_be ? InPlace::Allowed : InPlace::Refused;
  });
}

bool has_work(const Frame& frame) {
  return frame.def.has(TOPS_OP_DYNAMIC_SHAPE) || frame.def.is_collective ||
         std::ranges::any_of(frame.out, [](const tops_operand* x) { return x && as_operand(*x).count > 0; });
}

void execute(Frame& frame) {
  if (!has_work(frame)) return;
  frame.convert_scalars();
  dispatch(frame);
}

// A kernel may refuse the values of a dry run's placeholders, such as a step of 0. The decomposition that
// called it must still go on, or the plan would lack the kernels and temporaries of its later steps.
void execute_nested(Frame& frame) {
  if (Workspace::phase_of(frame.workspace) != Phase::DryRun) return execute(frame);
  OwnedError error(guard(make_error, [&] { execute(frame); }));
  if (error && error->code != TOPS_ERROR_ARGUMENT) check(error.release());
}

// A caller's forward call.
class Forward {
 public:
  Forward(const tops_command& command, tops_stream& stream, GivenTensors inputs, GivenResults outputs,
          uint64_t wanted, Workspace* workspace)
      : frame_(command, stream, TOPS_FORWARD, entry_count(command.op->inputs, inputs, "inputs"),
               output_entry_count(command.op->outputs, outputs), workspace),
        inputs_(inputs),
        outputs_(outputs),
        wanted_(wanted | command.op->outputs.required),
        order_(command.order) {
    fill(frame_.in, inputs);
    fill(frame_.out, outputs);
  }

  void run() {
    check_stream(frame_);
    check_operands(true);
    frame_.def.has(TOPS_OP_DYNAMIC_SHAPE) ? mark_wanted_outputs() : create_outputs();
    if (frame_.is_staged()) {
      execute_with_devices();
    } else {
      execute(frame_);
    }
    give_to_caller();
  }

  void check_only(int64_t example_extent) {
    check_operands(false);
    for (int i = 0; i < frame_.output_count; ++i) {
      OutputInference& inference = frame_.output_inferences[i];
      for (int axis = 0; axis < inference.shape.rank() && frame_.def.has(TOPS_OP_DYNAMIC_SHAPE); ++axis) {
        if (inference.shape[axis] == kDynamicExtent) inference.shape[axis] = example_extent;
      }
      if (is_new(i)) inference.created = shape_only_tensor(inference.dtype, inference.shape);
    }
    give_to_caller();
  }

 private:
  void check_operands(bool with_devices) {
    check_output_count();
    for (const Role& role : {inputs_of(frame_), outputs_of(frame_)}) {
      check_types(frame_.def, role);
      if (with_devices) check_devices(frame_, role);
    }
    check_and_infer(frame_);
    check_inferred_types(frame_);
  }

  bool is_new(int entry) const {
    return entry < outputs_.count && outputs_[entry] == nullptr && frame_.def.outputs.selects(wanted_, entry);
  }

  void check_output_count() const {
    const Slots& slots = frame_.def.outputs;
    for (int i = outputs_.count; i < slots.count; ++i) {
      if (!has_bit(slots.required, i)) continue;
      fail(TOPS_ERROR_SLOTS, "output '", slots.name(i), "' is required but outputs has only ", outputs_.count,
           " entries");
    }
  }

  // A kernel that allocates its outputs finds a shape-only operand in each optional one that is wanted.
  void mark_wanted_outputs() {
    const Slots& slots = frame_.def.outputs;
    for (int i = 0; i < frame_.output_count; ++i) {
      if (!is_new(i) || slots.selects(slots.required, i)) continue;
      if (!wanted_mark_) wanted_mark_ = shape_only_tensor(frame_.output_inferences[i].dtype, {0});
      frame_.out[i] = wanted_mark_.get();
    }
  }

  void create_outputs() {
    for (int i = 0; i < frame_.output_count; ++i) {
      if (!is_new(i)) continue;
      OutputInference& inference = frame_.output_inferences[i];
      inference.created = frame_.stream.create(inference.dtype, inference.shape);
      if (order_ == TOPS_ORDER_LIKE_INPUTS) order_like(*inference.created, frame_.in);
      frame_.out[i] = inference.created.get();
    }
  }

  [[gnu::noinline]] void execute_with_devices() {
    Staging staging(frame_);
    for (int i = 0; i < frame_.input_count; ++i) staging.hold(inputs_[i]);
    for (int i = 0; i < frame_.output_count; ++i) staging.hold(outputs_[i]);
    if (is_plain_transfer(frame_))
      return transfer(frame_.stream, as_tensor(*frame_.in[0]), as_tensor(*frame_.out[0]));
    for (const tops_operand*& input : frame_.in) staging.read(input);
    for (const tops_operand*& output : frame_.out) staging.write(output);
    execute(frame_);
    staging.finish();
  }

  void give_to_caller() {
    for (int i = 0; i < frame_.output_count; ++i) {
      if (is_new(i) && !frame_.output_inferences[i].created) {
        fail(TOPS_ERROR_INTERNAL, "the kernel did not allocate output '", frame_.def.outputs.name(i), "'");
      }
    }
    for (int i = 0; i < frame_.output_count; ++i) {
      if (is_new(i)) outputs_.entries[i] = frame_.output_inferences[i].created.release();
    }
  }

  Frame frame_;
  GivenTensors inputs_;
  GivenResults outputs_;
  uint64_t wanted_;
  tops_order order_;
  TensorRef wanted_mark_;
};

// A kernel's operands are bare tops_operands, which `described` gets the checked copies of.
void adopt(GivenOperands given, const tops_device& device, SlotArray<Operand>& described,
           Operands& operands) {
  for (int i = 0; i < operands.size(); ++i) {
    operands[i] = nullptr;
    if (given[i] == nullptr) continue;
    described[i] = describe(read_sized(given[i], "an operand"), device);
    operands[i] = &described[i];
  }
}

}  // namespace

void forward(const tops_command& command, tops_stream& stream, GivenTensors inputs, GivenResults outputs,
             uint64_t wanted, Workspace* workspace) try {
  in_collective_scope(command, workspace,
                      [&] { Forward(command, stream, inputs, outputs, wanted, workspace).run(); });
} catch (...) {
  rethrow_in_op(command.op->info.name);
}

void check_forward(const tops_command& command, GivenTensors inputs, GivenResults outputs, uint64_t wanted,
                   int64_t example_extent) try {
  Forward(command, default_stream(), inputs, outputs, wanted, nullptr).check_only(example_extent);
} catch (...) {
  rethrow_in_op(command.op->info.name);
}

void run_nested(const Frame& parent, const tops_command& command, GivenOperands inputs,
                GivenOperands outputs) try {
  if (parent.depth == kMaxDepth) fail(TOPS_ERROR_INTERNAL, "ops are nested more than ", kMaxDepth, " deep");
  const tops_op& op = *command.op;
  Frame frame(command, parent.stream, TOPS_FORWARD, entry_count(op.inputs, inputs, "inputs"),
              entry_count(op.outputs, outputs, "outputs"), parent.workspace, &parent);
  SlotArray<Operand> described_inputs(frame.input_count, frame.slots());
  SlotArray<Operand> described_outputs(frame.output_count, frame.slots());
  adopt(inputs, frame.stream.device(), described_inputs, frame.in);
  adopt(outputs, frame.stream.device(), described_outputs, frame.out);
  if (op.has(TOPS_OP_DYNAMIC_SHAPE))
    fail(TOPS_ERROR_SLOTS, "an op that allocates its outputs cannot be nested");
  for (int i = 0; i < frame.output_count; ++i) {
    if (frame.out[i] == nullptr && op.outputs.selects(op.outputs.required, i)) {
      fail(TOPS_ERROR_SLOTS, "output '", op.outputs.name(i), "' is required but is missing");
    }
  }
  in_collective_scope(command, frame.workspace, [&] {
    check_and_infer(frame);
    execute_nested(frame);
  });
} catch (...) {
  rethrow_in_op(command.op->info.name, TOPS_FORWARD, true);
}

void infer(const tops_command& command, GivenTensors inputs, GivenResults outputs) try {
  const tops_op& op = *command.op;
  if (op.has(TOPS_OP_DYNAMIC_SHAPE)) {
    fail(TOPS_ERROR_UNSUPPORTED, "its output sizes depend on the data, so they cannot be inferred");
  }
  require_array(outputs.entries, outputs.count, "outputs");
  if (outputs.count > op.outputs.count && !op.outputs.variadic) {
    fail(TOPS_ERROR_SLOTS, "outputs has ", outputs.count, " entries but the op has ", op.outputs.count, ": ",
         op.outputs.names(op.outputs.all));
  }
  Frame frame(command, default_stream(), TOPS_FORWARD, entry_count(op.inputs, inputs, "inputs"),
              std::max(outputs.count, op.outputs.count));
  fill(frame.in, inputs);
  std::ranges::fill(frame.out, nullptr);
  check_input_slots(op, inputs_of(frame));
  check_types(op, inputs_of(frame));
  frame.infer();
  check_inferred_types(frame);
  for (OutputInference& inference : frame.output_inferences)
    inference.created = shape_only_tensor(inference.dtype, inference.shape);
  for (int i = 0; i < outputs.count; ++i) outputs.entries[i] = frame.output_inferences[i].created.release();
} catch (...) {
  rethrow_in_op(command.op->info.name);
}

}  // namespace tops
