// Backward calls.
#include "dispatch/calls.h"
#include "dispatch/chain_op.h"
#include "dispatch/checks.h"
#include "dispatch/collective_scope.h"
#include "dispatch/dispatch.h"
#include "dispatch/extensions.h"
#include "dispatch/gradient_route.h"
#include "dispatch/transfer.h"

namespace tops {
namespace {

// Needed entries must be there, with their values unless only a shape is needed. Only the caller knows
// whether the forward call had an optional slot, so those may always be absent.
void check_needed(const Role& role, uint64_t values, uint64_t shapes = 0) {
  const Slots& slots = role.slots;
  for (int i = 0; i < role.operands.size(); ++i) {
    const tops_operand* x = role.operands[i];
    if (x == nullptr && slots.selects((values | shapes) & slots.required, i)) {
      fail(TOPS_ERROR_SLOTS, Entry{role, i}, " is needed but is missing",
           slots.selects(values, i) ? "" : "; a shape-only tensor will do");
    }
    if (x != nullptr && x->kind == TOPS_KIND_SHAPE && slots.selects(values, i)) {
      fail(TOPS_ERROR_SLOTS, Entry{role, i}, " is shape-only, but its values are needed", symbol_remark(*x));
    }
  }
}

void check_no_scalars(const Role& role) {
  for (int i = 0; i < role.operands.size(); ++i) {
    if (role.operands[i] != nullptr && is_scalar(*role.operands[i])) {
      fail(TOPS_ERROR_SLOTS, Entry{role, i}, " must be a tensor, not a scalar");
    }
  }
}

// Without this, a message would seem to say that a float8 is no float.
const char* storage_remark(tops_dtype dtype) { return is_storage(dtype) ? "; cast it to a wider one" : ""; }

void check_inexact(const Entry& entry) {
  const tops_dtype dtype = entry.role.operands[entry.index]->dtype;
  if (!is_inexact(dtype))
    fail(TOPS_ERROR_TYPE, entry, " is ", dtype_name(dtype), " but must be a float", storage_remark(dtype));
}

// It must be complex just if the output is.
void check_kind(const Entry& entry, tops_dtype output) {
  const tops_dtype dtype = entry.role.operands[entry.index]->dtype;
  if (is_complex(dtype) != is_complex(output)) {
    fail(TOPS_ERROR_TYPE, entry, " is ", dtype_name(dtype), " but must be ",
         is_complex(output) ? "complex" : "a float", ", since the output is ", dtype_name(output));
  }
}

class Backward {
 public:
  Backward(const tops_command& command, tops_stream& stream, const BackwardArguments& given,
           Workspace* workspace)
      : op_(*command.op),
        order_(command.order),
        given_(given),
        frame_(command, stream, TOPS_BACKWARD,
               std::max(entry_count(op_.inputs, given.inputs, "inputs"),
                        entry_count(op_.inputs, given.input_grads, "input_grads")),
               std::max(entry_count(op_.outputs, given.outputs, "outputs"),
                        entry_count(op_.outputs, given.output_grads, "output_grads")),
               workspace) {
    fill(frame_.in, given.inputs);
    fill(frame_.out, given.outputs);
    fill(output_grads_, given.output_grads);
    fill(targets_, given.input_grads);
    frame_.output_grads = output_grads_.begin();
    frame_.input_grads = targets_.begin();
    list_has_gradient_ = op_.inputs.variadic &&
                         std::any_of(frame_.in.begin() + op_.inputs.count - 1, frame_.in.end(), has_gradient);
  }

  void run() {
    check_stream(frame_);
    check_all(true);
    create_gradients();
    execute();
    give_to_caller();
  }

  void check_only() {
    check_all(false);
    for (int i = 0; i < frame_.input_count; ++i) {
      if (!is_asked(i) || targets_[i] != nullptr) continue;
      created_[i] = shape_only_tensor(inferred_inputs_[i]->dtype, shape_of(*inferred_inputs_[i]));
    }
    give_to_caller();
  }

 private:
  void check_all(bool with_devices) {
    check_operands(with_devices);
    infer();
    check_outputs();
    for (int i = 0; i < frame_.input_count; ++i) {
      if (is_asked(i)) check_gradient(i);
    }
    if (!is_long_list(target_role_)) return;
    check_list(frame_, target_role_, {&output_grad_role_, &input_role_, &output_role_},
               [this](const Entry& target, const Entry& other) { return in_place(target.index, other); });
  }

  void give_to_caller() {
    for (int i = 0; i < frame_.input_count; ++i) {
      if (created_[i]) given_.input_grads.entries[i] = created_[i].release();
    }
  }

  bool is_asked(int input) const {
    return given_.input_grads[input] != nullptr ||
           (input < given_.input_grads.count && op_.inputs.selects(given_.wanted, input) &&
            !is_skipped(input));
  }

  static bool has_gradient(const tops_operand* x) {
    return x == nullptr || (!is_scalar(*x) && is_inexact(x->dtype));
  }

  // A variadic slot has one bit in `wanted`, so the caller cannot leave out the integers among its floats.
  // They are skipped here.
  bool is_skipped(int input) const {
    return list_has_gradient_ && input >= op_.inputs.count - 1 && !has_gradient(frame_.in[input]);
  }

  bool accumulates(int input) const {
    return given_.input_grads[input] != nullptr && op_.inputs.selects(given_.accumulate, input);
  }

  void check_operands(bool with_devices) {
    uint64_t asked = 0;
    for (int i = 0; i < frame_.input_count; ++i) {
      if (is_asked(i)) asked |= bit(op_.inputs.slot_of(i));
    }
    needs_ = backward_needs(op_, asked);
    if (any_output_grad([&](const tops_operand& x) { return is_complex_sign(op_, x.dtype); }))
      needs_.inputs |= asked;
    check_needed(output_grad_role_, needs_.output_grads);
    check_needed(input_role_, needs_.inputs, needs_.input_shapes);
    check_needed(output_role_, needs_.outputs);
    check_no_scalars(output_grad_role_);
    check_no_scalars(output_role_);
    for (int i = 0; i < frame_.output_count; ++i) {
      if (output_grads_[i] != nullptr) check_inexact({output_grad_role_, i});
    }
    for (const Role* role : {&output_grad_role_, &input_role_, &output_role_, &target_role_}) {
      check_types(op_, *role);
      if (with_devices) check_devices(frame_, *role);
    }
    check_writable(target_role_);
  }

  // What inference sees for a required input that the caller left out: a shape-only copy of the first output
  // gradient. Null if there is no output gradient.
  const tops_operand* placeholder() {
    const auto* first =
        std::ranges::find_if(output_grads_, [](const tops_operand* x) { return x != nullptr; });
    if (first == output_grads_.end()) return nullptr;
    placeholder_ = as_operand(**first);
    placeholder_.kind = TOPS_KIND_SHAPE;
    placeholder_.data = nullptr;
    has_placeholders_ = true;
    return &placeholder_;
  }

  void infer() {
    for (int i = 0; i < frame_.input_count; ++i) {
      const bool is_left_out = frame_.in[i] == nullptr && op_.inputs.selects(op_.inputs.required, i);
      inferred_inputs_[i] = is_left_out ? placeholder() : frame_.in[i];
    }
    check_input_slots(op_, {"input", op_.inputs, inferred_inputs_});
    Operands outputs(frame_.output_count, frame_.slots());
    for (int i = 0; i < frame_.output_count; ++i)
      outputs[i] = frame_.out[i] ? frame_.out[i] : output_grads_[i];

    frame_.inputs = inferred_inputs_.begin();
    frame_.outputs = outputs.begin();
    frame_.infer();
    frame_.inputs = frame_.in.begin();
    frame_.outputs = frame_.out.begin();
  }

  // The first extent that is seen in the place of a data-dependent one fixes them all.
  void check_output_shape(const Entry& entry, int64_t& dynamic_extent) const {
    const tops_operand& x = *entry.role.operands[entry.index];
    Dims expected = frame_.output_inferences[entry.index].shape;
    for (int axis = 0; axis < std::min(x.rank, expected.rank()); ++axis) {
      if (expected[axis] != kDynamicExtent) continue;
      if (dynamic_extent == kDynamicExtent) dynamic_extent = x.shape[axis];
      expected[axis] = dynamic_extent;
    }
    check_shape(entry, expected);
  }

  void check_outputs() const {
    int64_t dynamic_extent = kDynamicExtent;
    for (int i = 0; i < frame_.output_count; ++i) {
      const tops_dtype inferred = frame_.output_inferences[i].dtype;
      if (output_grads_[i] != nullptr) {
        check_output_shape({output_grad_role_, i}, dynamic_extent);
        check_kind({output_grad_role_, i}, inferred);
      }
      if (frame_.out[i] == nullptr) continue;
      check_output_shape({output_role_, i}, dynamic_extent);
      // A placeholder has the gradient's float type, which need not be that of the forward call.
      if (has_placeholders_ && is_inexact(inferred)) {
        check_inexact({output_role_, i});
        check_kind({output_role_, i}, inferred);
      } else {
        check_dtype({output_role_, i}, inferred);
      }
    }
  }

  void check_gradient(int i) const {
    const tops_operand* input = inferred_inputs_[i];
    const Entry source{input_role_, i};
    if (input == nullptr) fail(TOPS_ERROR_SLOTS, source, " is missing, so it has no gradient");
    if (is_scalar(*input)) fail(TOPS_ERROR_TYPE, source, " is a scalar, so it has no gradient");
    if (!is_inexact(input->dtype)) {
      fail(TOPS_ERROR_TYPE, source, " is ", dtype_name(input->dtype), ", and only floats have a gradient",
           storage_remark(input->dtype));
    }
    if (targets_[i] == nullptr) return;

    const Entry target{target_role_, i};
    check_shape(target, shape_of(*input));
    check_dtype(target, input->dtype);
    // A plan keeps its operands apart, as preparing the step has confirmed.
    if (is_long_list(target_role_) || Workspace::phase_of(frame_.workspace) == Phase::Replay) return;
    check_against(target, output_grad_role_, op_.inputs.at(i).in_place);
    check_against(target, input_role_, 0);
    check_against(target, output_role_, 0);
    for (int j = 0; j < i; ++j) check_pair(target, {target_role_, j}, in_place(i, {target_role_, j}));
  }

  // Whether the gradient of input i may be exactly another operand.
  InPlace in_place(int i, const Entry& other) const {
    const int j = other.index;
    const bool may_be =
        &other.role == &target_role_
            ? accumulates(i) && accumulates(j) && targets_[i]->dtype == targets_[j]->dtype
            : &other.role == &output_grad_role_ && op_.outputs.selects(op_.inputs.at(i).in_place, j);
    return may_be ? InPlace::Allowed : InPlace::Refused;
  }

  // A gradient lives where its input does.
  void create_gradients() {
    for (int i = 0; i < frame_.input_count; ++i) {
      if (!is_asked(i) || targets_[i] != nullptr) continue;
      const Operand& input = as_operand(*inferred_inputs_[i]);
      created_[i] = frame_.is_foreign(&input) ? create_tensor(*input.device, input.dtype, shape_of(input))
                                              : frame_.stream.create(input.dtype, shape_of(input));
      if (order_ == TOPS_ORDER_LIKE_INPUTS)
        is_dense(input) ? order_like(*created_[i], {&inferred_inputs_[i], 1})
                        : order_like(*created_[i], output_grads_);
      targets_[i] = created_[i].get();
    }
  }

  static void stage_read(Staging& staging, Operands& operands, const Slots& slots, uint64_t needed) {
    for (int i = 0; i < operands.size(); ++i) {
      if (operands[i] != nullptr) staging.hold(&as_tensor(*operands[i]));
      slots.selects(needed, i) ? staging.read(operands[i]) : staging.read_shape(operands[i]);
    }
  }

  void execute() {
    if (!frame_.is_staged()) return compute();
    Staging staging(frame_);
    stage_read(staging, output_grads_, op_.outputs, needs_.output_grads);
    stage_read(staging, frame_.in, op_.inputs, needs_.inputs);
    stage_read(staging, frame_.out, op_.outputs, needs_.outputs);
    for (int i = 0; i < frame_.input_count; ++i) {
      if (targets_[i] != nullptr) staging.hold(&as_tensor(*targets_[i]));
      accumulates(i) ? staging.read_and_write(targets_[i]) : staging.write(targets_[i]);
    }
    compute();
    staging.finish();
  }

  static bool has_elements(const tops_operand* x) { return x != nullptr && as_operand(*x).count > 0; }

  template <class Test> bool any_output_grad(Test test) const {
    return std::ranges::any_of(output_grads_,
                               [&](const tops_operand* x) { return x != nullptr && test(*x); });
  }

  void compute() {
    const bool several = std::ranges::count_if(targets_, has_elements) > 1;
    const bool wide =
        any_output_grad([](const tops_operand& x) { return part_type(x.dtype) == TOPS_FLOAT64; });
    SlotArray<GradientRoute> routes(frame_.input_count, frame_.slots());
    Operands written(frame_.input_count, frame_.slots());
    for (int i = 0; i < frame_.input_count; ++i) {
      written[i] = nullptr;
      if (targets_[i] == nullptr) continue;
      const tops_operand& target = *targets_[i];
      const bool deferred = several && op_.inputs.at(i).in_place != 0 &&
                            any_output_grad([&](const auto& x) { return is_in_place(x, target); }) &&
                            !overwrites_last(op_, frame_.stream.device());
      written[i] =
          routes[i].prepare(frame_, {target, frame_.input_inferences[i], accumulates(i), deferred, wide});
    }
    if (std::ranges::any_of(written, has_elements) || (op_.is_collective && written[0] != nullptr)) {
      frame_.input_grads = written.begin();
      frame_.convert_scalars();
      dispatch(frame_);
      frame_.input_grads = targets_.begin();
    }
    for (GradientRoute& route : routes) route.finish(frame_);
  }

  const tops_op& op_;
  tops_order order_;
  const BackwardArguments& given_;
  Frame frame_;
  Operands output_grads_{frame_.output_count, frame_.slots()};
  Operands targets_{frame_.input_count, frame_.slots()};  // the caller's gradients
  Operands inferred_inputs_{frame_.input_count,
                            frame_.slots()};  // the inputs with placeholders for those left out
  SlotArray<TensorRef> created_{frame_.input_count, frame_.slots()};
  const Role output_grad_role_{"the gradient of output", op_.outputs, output_grads_};
  const Role input_role_{"input", op_.inputs, frame_.in};
  const Role output_role_{"output", op_.outputs, frame_.out};
  const Role target_role_{"the gradient of input", op_.inputs, targets_};
  tops_needs needs_{};
  Operand placeholder_{};
  bool has_placeholders_ = false;
  bool list_has_gradient_ = false;
};

}  // namespace

void backward(const tops_command& command, tops_stream& stream, const BackwardArguments& arguments,
              Workspace* workspace) try {
  in_collective_scope(command, workspace, [&] { Backward(command, stream, arguments, workspace).run(); });
} catch (...) {
  rethrow_in_op(command.op->info.name, TOPS_BACKWARD);
}

void check_backward(const tops_command& command, const BackwardArguments& arguments) try {
  Backward(command, default_stream(), arguments, nullptr).check_only();
} catch (...) {
  rethrow_in_op(command.op->info.name, TOPS_BACKWARD);
}

}  // namespace tops
