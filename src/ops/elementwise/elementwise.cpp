// Makes an op of every entry of the elementwise families' lists.
#include "base/elementwise.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string_view>

#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/formulas.h"
#include "ops/nn/geometry/training.h"
#include "ops/ops.h"
#include "ops/scalars.h"
#include "ops/schema.h"
// These need the primitives that ops/formulas.h brings.
#include "formula/all.h"

namespace tops::ops {
namespace {

const ElementwiseSpec& spec_of(Call call) { return *static_cast<const ElementwiseSpec*>(call->data); }

// Its kernels work on bits, so it has no entry in src/formula's lists.
constexpr ElementwiseSpec kNextAfter = {
    "nextafter", Typing::Maths, x_and_y(kIdentity, kZero), ulps(0),
    "The float of the result's type that follows x in the direction of y, or y if they are equal. Both are "
    "first rounded to that type. The gradient passes to x unchanged."};

// Only binary_cross_entropy has an input past those of its entry.
const ElementwiseInput& input_of(const ElementwiseSpec& spec, int slot) {
  static constexpr ElementwiseInput kExtra = {"pos_weights", kReadsAll, Absent::One};
  return slot == kPositiveWeights ? kExtra : spec.inputs[slot];
}

Dims broadcast_inputs(Call call, const ElementwiseSpec& spec) {
  Dims shape = shape_of(*call.input(0));
  for (int slot = 1; slot < call->input_count; ++slot) {
    const char* before = slot == 1 || call.input(1) == nullptr ? spec.inputs[0].name : "the rest";
    if (const tops_operand* x = call.input(slot))
      broadcast_or_fail(shape, before, *x, input_of(spec, slot).name);
  }
  return shape;
}

void check_loss(Call call, const ElementwiseSpec& spec) {
  for (int i = 0; i < spec.attr_count(); ++i) {
    const tops_attr& attr = *call->attrs[i];
    if (spec.attrs[i].non_negative && std::isfinite(attr.real) && call.input(0)->dtype != TOPS_FLOAT64)
      check_finite_non_negative(attr);
  }
  // A target that made the prediction broadcast would score every pair of elements.
  for (int slot = 1; slot < call->input_count; ++slot) {
    if (const tops_operand* x = call.input(slot))
      require_broadcast(*x, input_of(spec, slot).name, shape_of(*call.input(0)), spec.inputs[0].name);
  }
}

tops_dtype promote_inputs(Call call, const ElementwiseSpec& spec, int first, int end) {
  return promote_operands({call->inputs + first, call->inputs + end},
                          [&](int n) { return std::string(input_of(spec, first + n).name); });
}

void type_scalars(Call call, const ElementwiseSpec& spec, int first, int end, tops_dtype dtype) {
  for (int slot = first; slot < end; ++slot) {
    const tops_operand* x = call.input(slot);
    if (x == nullptr || !is_scalar(*x)) continue;
    // A clip bound beyond the type's range has no effect, and neither has the limit that it saturates to.
    const Absent bound = input_of(spec, slot).absent;
    const Range harmless = bound == Absent::Lowest    ? Range::Below
                           : bound == Absent::Highest ? Range::Above
                                                      : Range::Inside;
    type_scalar(call, slot, input_of(spec, slot).name, dtype, harmless);
  }
}

void type_compared_scalar(Call call, int a, int b) {
  if (b >= call->input_count || call.input(b) == nullptr ||
      is_scalar(*call.input(a)) == is_scalar(*call.input(b)))
    return;
  if (is_scalar(*call.input(a))) std::swap(a, b);
  call.set_scalar_type(b, compared_as(*call.input(b), call.input(a)->dtype));
}

// Whether float32 would round an integer scalar.
bool has_long_scalar(Call call) {
  constexpr double kExact = 0x1p24;
  return std::any_of(call->inputs, call->inputs + call->input_count, [](const tops_operand* x) {
    return x != nullptr && is_scalar(*x) &&
           std::abs(std::bit_cast<double>(convert_scalar(*x, TOPS_FLOAT64))) > kExact;
  });
}

// Whether the op, like maximum and clip, compares its operands and gives one of them. Its scalars are then
// rounded as in a comparison, so that its gradient sees the ties that `equal` does.
bool only_chooses(const ElementwiseSpec& spec) {
  return spec.bounds.forward == 0 && spec.bounds.backward == 0;
}

tops_dtype infer_arithmetic(Call call, const ElementwiseSpec& spec) {
  const tops_dtype promoted = promote_inputs(call, spec, 0, call->input_count);
  if (promoted == TOPS_BOOL && spec.for_bools == nullptr)
    fail(TOPS_ERROR_TYPE, spec.inputs[0].name, " is bool, but this takes numbers; cast it");
  if (spec.typing == Typing::Bits && is_float(promoted))
    fail(TOPS_ERROR_TYPE, "this takes integers, but is given ", dtype_name(promoted));
  const bool floats_integers = !is_inexact(promoted) && !works_in(spec.typing, TOPS_INT64);
  const tops_dtype result = floats_integers ? TOPS_FLOAT32 : promoted;
  const bool keeps_digits = floats_integers && spec.typing == Typing::Float;
  const tops_dtype scalars = only_chooses(spec)      ? result
                             : !keeps_digits         ? scalar_type_in_arithmetic(result)
                             : has_long_scalar(call) ? TOPS_FLOAT64
                                                     : holding_float(promoted, promoted);
  type_scalars(call, spec, 0, call->input_count, scalars);
  return is_complex(result) && std::string_view(spec.name) == "abs" ? part_type(result) : result;
}

tops_dtype infer_selection(Call call, const ElementwiseSpec& spec) {
  const tops_dtype condition = call.input(0)->dtype;
  if (condition != TOPS_BOOL) fail(TOPS_ERROR_TYPE, "condition must be bool, but is ", dtype_name(condition));
  const tops_dtype dtype = promote_inputs(call, spec, 1, 3);
  type_scalars(call, spec, 1, 3, dtype);
  return dtype;
}

tops_dtype infer_type(Call call, const ElementwiseSpec& spec) {
  if (spec.typing == Typing::Select) return infer_selection(call, spec);
  if (spec.typing == Typing::Replace) {
    const tops_dtype dtype = promote_inputs(call, spec, 0, 2);
    type_scalars(call, spec, 0, 2, dtype);
    if (!is_scalar(*call.input(0))) type_compared_scalar(call, 0, 2);
    return dtype;
  }
  if (!spec.gives_bool()) return infer_arithmetic(call, spec);
  type_compared_scalar(call, 0, 1);
  return TOPS_BOOL;
}

// An activation's slope or scale.
void check_factor(const AttrSpec& spec, const tops_attr& attr) {
  if (!(std::abs(attr.real) <= traits(TOPS_FLOAT32).largest))
    fail(TOPS_ERROR_ARGUMENT, attr.name, " must be finite in float32, but is ", attr.real);
  if (std::abs(attr.real) < std::numeric_limits<float>::min() && spec.is_divisor)
    fail(TOPS_ERROR_ARGUMENT, attr.name, " is ", attr.real, ", which is too small to divide by");
}

void infer(Call call) {
  const ElementwiseSpec& spec = spec_of(call);
  for (int i = 0; i < spec.attr_count(); ++i) {
    if (spec.attrs[i].non_negative) check_non_negative(*call->attrs[i]);
    if (spec.typing == Typing::Maths && spec.attrs[i].type == TOPS_ATTR_FLOAT)
      check_factor(spec.attrs[i], *call->attrs[i]);
  }
  if (spec.typing == Typing::Loss) check_loss(call, spec);
  const Dims shape = broadcast_inputs(call, spec);
  const bool reduces = spec.typing == Typing::Loss && reduction_of(call) != Reduction::kNone;
  call.set_output(0, infer_type(call, spec), reduces ? Dims{} : shape);
  if (call->pass == TOPS_FORWARD || !spec.has_backward_formulas()) return;
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (call.input(slot) != nullptr) call.set_broadcast(slot, shape);
  }
}

void plain_gradient(Call call, Gradient kind, const tops_operand& gradient) {
  const tops_operand& given = *call.output_grad();
  if (kind == kZero) {
    fill(call, gradient, 0);
  } else if (kind == kNegated && given.dtype == gradient.dtype && shape_of(given) == shape_of(gradient)) {
    call.run("negative", {&given}, &gradient);
  } else {
    sum_to(call, given, gradient);
    if (kind == kNegated) call.run("negative", {&gradient}, &gradient);
  }
}

// Gradients that need no formula. Those in float64 come first, so that a device that lacks the type declines
// before anything is written.
void plain_gradients(Call call) {
  for (const bool wide : {true, false}) {
    for (int slot = 0; slot < call->input_count; ++slot) {
      const tops_operand* gradient = call.input_grad(slot);
      if (gradient != nullptr && (part_type(gradient->dtype) == TOPS_FLOAT64) == wide)
        plain_gradient(call, spec_of(call).inputs[slot].gradient, *gradient);
    }
  }
}

Slot input_slot(const ElementwiseSpec& spec, int index) {
  constexpr std::array kAbsentDocs = {"", "Omitted: 0.", "Omitted: 1.", "Omitted: no lower bound.",
                                      "Omitted: no upper bound."};
  const ElementwiseInput& input = spec.inputs[index];
  Slot slot(input.name, kAbsentDocs[static_cast<int>(input.absent)]);
  if (input.absent != Absent::Refused) slot = slot.optional();
  if (input.gradient == kNone) return slot;

  const Gradient reads = has_formula(input.gradient) ? input.gradient : kReadsNothing;
  Needs needs{.inputs = reads & kReadsAll, .outputs = (reads & kReadsOutput) != 0 ? bit(0) : 0};
  // A lone input has the shape of the output's gradient. With several, none may be computed in place, since
  // the others still need the output's gradient.
  if (spec.input_count() == 1) return slot.gradient(needs).in_place(bit(0));
  needs.input_shapes = spec.typing == Typing::Loss ? bit(spec.input_count()) - 1 : bit(index);
  return slot.gradient(needs);
}

std::string accuracy_of(const ElementwiseSpec& spec) {
  std::string text = spec.bounds.note != nullptr ? spec.bounds.note : "";
  const auto add = [&](const char* sentence) { text += concat(text.empty() ? "" : " ", sentence); };
  if (spec.inputs[0].gradient == kReadsOutput && spec.bounds.backward != 0)
    add("The gradient is computed from the output given, so the bound does not cover that output's "
        "rounding.");
  if (spec.typing == Typing::Loss) add("A reduction has the error of `sum` on top.");
  if (spec.is_differentiable() && spec.input_count() > 1) add(kAtBroadcastTerms);
  return text;
}

void add_positive_weights(Op& op, const ElementwiseSpec& spec) {
  constexpr uint64_t kOwn = bit(kPositiveWeights);
  for (Slot& slot : op.inputs)
    slot = slot.gradient({.inputs = slot.info().needs_inputs | kOwn, .input_shapes = kOwn - 1});
  op.inputs.push_back(Slot(input_of(spec, kPositiveWeights).name,
                           "Factors of pos_weight, such as one for each class. Omitted: 1.")
                          .optional()
                          .gradient({.inputs = kOwn - 1, .input_shapes = kOwn}));
}

void add(Catalogue& catalogue, const char* family, const ElementwiseSpec& spec) {
  const bool differentiable = spec.is_differentiable();
  Op op{
      .name = spec.name,
      .doc = spec.doc,
      .inputs = {},
      .outputs = {(differentiable ? output() : Slot("out")).in_place(bit(spec.input_count()) - 1)},
      .attrs = {spec.attrs.begin(), spec.attrs.begin() + spec.attr_count()},
      .bounds = spec.bounds,
      .accuracy = accuracy_of(spec),
      .infer = entry<infer>,
      .backward = differentiable && !spec.has_backward_formulas() ? entry<plain_gradients> : nullptr,
      .data = &spec,
  };
  if (spec.typing == Typing::Loss) op.attrs.push_back(kReduction);
  for (int index = 0; index < spec.input_count(); ++index) op.inputs.push_back(input_slot(spec, index));
  if (spec.name == std::string_view("binary_cross_entropy")) add_positive_weights(op, spec);
  catalogue.add(family, std::move(op));
}

}  // namespace

bool is_elementwise(tops_call_fn inference) { return inference == entry<infer>; }

void add_elementwise(Catalogue& catalogue) {
#define TOPS_SPEC(Formula, ...) ElementwiseSpec{__VA_ARGS__},
#define TOPS_ADD(family, ...)                                                \
  {                                                                          \
    static constexpr std::array kSpecs = {__VA_ARGS__};                      \
    for (const ElementwiseSpec& spec : kSpecs) add(catalogue, family, spec); \
  }
  TOPS_LIGHT_FAMILIES(TOPS_ADD, TOPS_SPEC)
  TOPS_COSTLY_FAMILIES(TOPS_ADD, TOPS_SPEC)
  TOPS_SPECIAL_FAMILY(TOPS_ADD, TOPS_SPEC)
  add(catalogue, "special", kNextAfter);
#undef TOPS_ADD
#undef TOPS_SPEC
}

}  // namespace tops::ops
