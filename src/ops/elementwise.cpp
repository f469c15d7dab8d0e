// Makes an op of every entry of the elementwise families' lists.
#include "base/elementwise.h"

#include "ops/common.h"
#include "ops/formulas.h"
#include "ops/ops.h"
#include "ops/scalars.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

const ElementwiseSpec& spec_of(Call call) { return *static_cast<const ElementwiseSpec*>(call->data); }

Dims broadcast_inputs(Call call, const ElementwiseSpec& spec) {
  Dims shape = shape_of(*call.input(0));
  for (int slot = 1; slot < call->input_count; ++slot) {
    const char* before = slot == 1 || call.input(1) == nullptr ? spec.inputs[0].name : "the rest";
    if (const tops_operand* x = call.input(slot))
      broadcast_or_fail(shape, before, *x, spec.inputs[slot].name);
  }
  return shape;
}

// The promoted type of the first `count` inputs. Scalars count only if there is no tensor, or by their kind.
tops_dtype promote_inputs(Call call, const ElementwiseSpec& spec, int count) {
  const std::span inputs(call->inputs, count);
  const bool all_scalars = std::ranges::all_of(inputs, [](auto* x) { return x == nullptr || is_scalar(*x); });
  const auto leads = [&](const tops_operand* x) { return x != nullptr && (all_scalars || !is_scalar(*x)); };
  const bool any_float = std::ranges::any_of(inputs, [&](auto* x) { return leads(x) && is_float(x->dtype); });
  tops_dtype dtype = TOPS_BOOL;
  for (int slot = 0; slot < count; ++slot) {
    if (!leads(inputs[slot]) || is_float(inputs[slot]->dtype) != any_float) continue;
    const tops_dtype promoted = promote(dtype, inputs[slot]->dtype);
    if (promoted == TOPS_DTYPE_NONE) {
      fail(TOPS_ERROR_TYPE, spec.inputs[slot].name, " is ", dtype_name(inputs[slot]->dtype), " beside ",
           dtype_name(dtype), ", and no integer type holds both; cast one of them");
    }
    dtype = promoted;
  }
  for (const tops_operand* x : inputs) {
    if (x != nullptr && !leads(x)) dtype = promote_scalar(*x, dtype);
  }
  return dtype;
}

void type_scalars(Call call, const ElementwiseSpec& spec, int count, tops_dtype dtype) {
  for (int slot = 0; slot < count; ++slot) {
    const tops_operand* x = call.input(slot);
    if (x == nullptr || !is_scalar(*x)) continue;
    const Range range = is_float(dtype) ? Range::Inside : place_in(*x, dtype);
    // A bound that lies beyond the type's own binds nothing, and neither does the limit that it saturates to.
    const Absent bound = spec.inputs[slot].absent;
    if ((range == Range::Below && bound != Absent::Lowest) ||
        (range == Range::Above && bound != Absent::Highest)) {
      fail(TOPS_ERROR_ARGUMENT, spec.inputs[slot].name, " is the scalar ", integer_text(*x),
           ", which does not fit ", dtype_name(dtype));
    }
    call.set_scalar_type(slot, dtype);
  }
}

void type_compared_scalar(Call call, int a, int b) {
  if (b >= call->input_count || call.input(b) == nullptr ||
      is_scalar(*call.input(a)) == is_scalar(*call.input(b)))
    return;
  if (is_scalar(*call.input(a))) std::swap(a, b);
  call.set_scalar_type(b, compared_as(*call.input(b), call.input(a)->dtype));
}

tops_dtype infer_arithmetic(Call call, const ElementwiseSpec& spec) {
  const tops_dtype promoted = promote_inputs(call, spec, call->input_count);
  if (promoted == TOPS_BOOL)
    fail(TOPS_ERROR_TYPE, spec.inputs[0].name, " is bool, but this takes numbers; cast it");
  const bool floats_integers = spec.typing == Typing::Float && !is_float(promoted);
  type_scalars(call, spec, call->input_count, floats_integers ? holding_float(promoted, promoted) : promoted);
  return floats_integers ? TOPS_FLOAT32 : promoted;
}

tops_dtype infer_type(Call call, const ElementwiseSpec& spec) {
  if (spec.typing == Typing::Number || spec.typing == Typing::Float) return infer_arithmetic(call, spec);
  if (spec.typing == Typing::Replace) {
    const tops_dtype dtype = promote_inputs(call, spec, 2);
    type_scalars(call, spec, 2, dtype);
    if (!is_scalar(*call.input(0))) type_compared_scalar(call, 0, 2);
    return dtype;
  }
  type_compared_scalar(call, 0, 1);
  return TOPS_BOOL;
}

void infer(Call call) {
  const ElementwiseSpec& spec = spec_of(call);
  for (int i = 0; i < call->op->attr_count; ++i) {
    if (spec.attrs[i].non_negative) check_non_negative(*call->attrs[i]);
  }
  const Dims shape = broadcast_inputs(call, spec);
  call.set_output(0, infer_type(call, spec), shape);
  if (call->pass == TOPS_FORWARD || !spec.has_backward_formulas()) return;
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (call.input(slot) != nullptr) call.set_broadcast(slot, shape);
  }
}

// Gradients that need no formula.
void plain_gradients(Call call) {
  for (int slot = 0; slot < call->input_count; ++slot) {
    const tops_operand* gradient = call.input_grad(slot);
    if (gradient == nullptr) continue;
    const tops_operand& given = *call.output_grad();
    const Gradient kind = spec_of(call).inputs[slot].gradient;
    if (kind == kZero) {
      fill(call, *gradient, 0);
    } else if (kind == kNegated && given.dtype == gradient->dtype && shape_of(given) == shape_of(*gradient)) {
      call.run("negative", {&given}, gradient);
    } else {
      sum_to(call, given, *gradient);
      if (kind == kNegated) call.run("negative", {gradient}, gradient);
    }
  }
}

Slot input_slot(const ElementwiseSpec& spec, int index) {
  constexpr std::array kAbsentDocs = {"", "Omitted: 0.", "Omitted: no lower bound.",
                                      "Omitted: no upper bound."};
  const ElementwiseInput& input = spec.inputs[index];
  Slot slot(input.name, kAbsentDocs[static_cast<int>(input.absent)]);
  if (input.absent != Absent::Refused) slot = slot.optional();
  if (input.gradient == kNone) return slot;

  const Gradient reads = has_formula(input.gradient) ? input.gradient : kReadsNothing;
  Needs needs{.inputs = reads & kReadsAll, .outputs = (reads & kReadsOutput) != 0 ? bit(0) : 0};
  // A lone input has the shape of the output's gradient. With several, one gradient must not spoil the next.
  if (spec.input_count() == 1) return slot.gradient(needs).in_place(bit(0));
  needs.input_shapes = bit(index);
  return slot.gradient(needs);
}

void add(Catalogue& catalogue, const char* family, const ElementwiseSpec& spec) {
  const bool differentiable = spec.inputs[0].gradient != kNone;
  const bool broadcasts = differentiable && spec.input_count() > 1;
  Op op{
      .name = spec.name,
      .doc = spec.doc,
      .inputs = {},
      .outputs = {(differentiable ? output() : Slot("out")).in_place(bit(spec.input_count()) - 1)},
      .attrs = {spec.attrs.begin(), spec.attrs.begin() + spec.attr_count()},
      .bounds = spec.bounds,
      .accuracy = broadcasts ? kAtBroadcastTerms : "",
      .infer = entry<infer>,
      .backward = differentiable && !spec.has_backward_formulas() ? entry<plain_gradients> : nullptr,
      .data = &spec,
  };
  for (int index = 0; index < spec.input_count(); ++index) op.inputs.push_back(input_slot(spec, index));
  catalogue.add(family, std::move(op));
}

#define TOPS_SPEC(Formula, ...) ElementwiseSpec{__VA_ARGS__},
constexpr std::array kTransforms = {TOPS_TRANSFORM_OPS(TOPS_SPEC)};
constexpr std::array kArithmetic = {TOPS_ARITHMETIC_OPS(TOPS_SPEC)};
constexpr std::array kComparisons = {TOPS_COMPARE_OPS(TOPS_SPEC)};
#undef TOPS_SPEC

}  // namespace

void add_elementwise(Catalogue& catalogue) {
  for (const ElementwiseSpec& spec : kTransforms) add(catalogue, "transform", spec);
  for (const ElementwiseSpec& spec : kArithmetic) add(catalogue, "arithmetic", spec);
  for (const ElementwiseSpec& spec : kComparisons) add(catalogue, "compare", spec);
}

}  // namespace tops::ops
