#include "dispatch/derived_forms.h"

#include "core/constant.h"
#include "dispatch/transfer.h"

namespace tops {
namespace {

// Calls visit(operand) for each tensor that a call reads, except the inputs in the mask `but`.
template <class Visit> void for_each_read(const Frame& frame, uint64_t but, Visit visit) {
  const auto visit_dense = [&](const tops_operand* x) {
    if (x != nullptr && is_dense(*x)) visit(*x);
  };
  for (int i = 0; i < frame.input_count; ++i) {
    if (but == 0 || !frame.def.inputs.selects(but, i)) visit_dense(frame.inputs[i]);
  }
  for (int i = 0; frame.pass == TOPS_BACKWARD && i < frame.output_count; ++i) {
    visit_dense(frame.outputs[i]);
    visit_dense(frame.output_grads[i]);
  }
}

template <class Visit> void for_each_constant(const Frame& outermost, Visit visit) {
  for_each_read(outermost, 0, [&](const tops_operand& x) {
    if (Constant* constant = constant_of(as_tensor(x))) visit(*constant);
  });
}

Constant* constant_behind(const Frame& frame, const Operand& view) {
  const Frame* outermost = &frame;
  while (outermost->caller != nullptr) outermost = outermost->caller;
  Constant* found = nullptr;
  for_each_constant(*outermost, [&](Constant& constant) {
    if (constant.holds(view)) found = &constant;
  });
  return found;
}

void restore(const Frame& frame, const Operand& view) {
  if (Constant* constant = constant_behind(frame, view)) constant->need_elements(view);
}

// The inputs that may lack their plain elements. matmul's gradients and einsum are only more products,
// which would otherwise restore every weight of a model that is trained around them.
uint64_t deferred_inputs(const Frame& frame, const Kernel& kernel) {
  if (kernel.backend == nullptr && (frame.def.is("matmul") || frame.def.is("einsum")))
    return frame.def.inputs.all;
  return kernel.derived_inputs;
}

// A form is made once, so a plan has recorded neither scratch nor kernels for that.
class OutsidePlan {
 public:
  explicit OutsidePlan(Frame& frame) : frame_(frame), workspace_(std::exchange(frame.workspace, nullptr)) {}
  OutsidePlan(const OutsidePlan&) = delete;
  OutsidePlan& operator=(const OutsidePlan&) = delete;
  ~OutsidePlan() { frame_.workspace = workspace_; }

 private:
  Frame& frame_;
  Workspace* workspace_;
};

// On a device it waits for the stream, so that every other stream may read the form. Queued work may use the
// vector even after a failure.
void fill_form(Frame& frame, const tops_form_def& def, const tops_operand& form) {
  const OutsidePlan outside(frame);
  OwnedError error(def.make(&frame, def.context, &form));
  if (frame.queue != nullptr) frame.stream.wait();
  check(error.release());
  if (frame.progress.has_stopped()) fail_cancelled();
}

[[gnu::noinline]] const tops_operand* make_form(Frame& frame, Constant& constant, const Operand& view,
                                                const tops_form_def& def) {
  if (frame.stream.is_captured()) return nullptr;
  const tops_operand* form = nullptr;
  OwnedError error(guard(make_error, [&] {
    form = constant.make_form(
        view, def, [&] { return frame.stream.create(TOPS_UINT8, {def.bytes}); },
        [&](const tops_operand& vector) { fill_form(frame, def, vector); });
  }));
  if (error && error->code != TOPS_ERROR_MEMORY) check(error.release());
  return form;
}

}  // namespace

bool ConstantOperands::begin_uses() const noexcept {
  if (frame_.preparing != 0) return false;
  bool any = false;
  for_each_constant(frame_, [&](Constant& constant) {
    constant.begin_use();
    any = true;
  });
  return any;
}

void ConstantOperands::end_uses() const noexcept {
  for_each_constant(frame_, [](Constant& constant) { constant.end_use(); });
}

// A nested call reads only what its caller could.
void provide_elements(Frame& frame, const Kernel& kernel) {
  if (frame.is_nested() && !frame.caller->defers_elements) return;
  const uint64_t deferred = deferred_inputs(frame, kernel);
  frame.defers_elements = deferred != 0;
  for_each_read(frame, deferred, [&](const tops_operand& x) {
    if (frame.is_nested()) return restore(frame, as_operand(x));
    Constant* constant = constant_of(as_tensor(x));
    if (constant == nullptr) return;
    constant->need_elements(as_operand(x));
    if (&x == frame.inputs[0] && frame.def.is("take")) constant->note_table(as_operand(x));
  });
}

const tops_operand* derived_form(Frame& frame, const tops_operand& view, const tops_form_def& def) {
  require(def.name, "a form's name");
  require_array(def.parameters, def.parameter_count, "a form's parameters");
  if (def.make == nullptr) fail(TOPS_ERROR_ARGUMENT, "form '", def.name, "' has no make function");
  if (def.bytes < 0) fail(TOPS_ERROR_ARGUMENT, "form '", def.name, "' has a negative size, ", def.bytes);
  if (!frame.has_constants || !is_dense(view) || is_planning(Workspace::phase_of(frame.workspace)))
    return nullptr;
  const Operand described = describe(view, frame.stream.device());
  Constant* constant = constant_behind(frame, described);
  if (constant == nullptr) return nullptr;
  const tops_operand* form = constant->find_form(described, def);
  return form != nullptr ? form : make_form(frame, *constant, described, def);
}

void need_elements(Frame& frame, const tops_operand& view) {
  if (frame.defers_elements && is_dense(view)) restore(frame, describe(view, frame.stream.device()));
}

}  // namespace tops
