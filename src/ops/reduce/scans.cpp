// Running sums and products.
#include "base/checked.h"
#include "ops/common.h"
#include "ops/complex/parts.h"
#include "ops/reduce/geometry/scan.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void infer_scan(Call call) {
  Dims shape = shape_of(*call.input(0));
  int64_t& length = shape[axis_of(call)];
  length = checked_add(length, call.flag("include_initial") ? 1 : 0, "the result's extent");
  call.set_output(0, accumulated_type(call), shape);
}

// Each element plus all after it.
void sum_from_end(Call call, Value x, const tops_operand& to) {
  const int axis = axis_of(call);
  call.run("cumulative_sum", {View(*x).flip(axis).operand()}, View(to).flip(axis).operand(),
           {axis_attr(axis), dtype_attr(to.dtype)});
}

void sum_backward(Call call) {
  const tops_operand& to = *call.input_grad(0);
  sum_from_end(call, gradient_for(to, gradient_without_initial(call)).operand(), to);
}

// For a device with no kernel; it needs the products to be in range. Along the axis, the gradient before the
// first zero of x is the sum of the later products, each times its output gradient, divided by x. At that
// zero it is the same sum with the zero replaced by 1. After it, the gradient is 0.
void product_backward(Call call) {
  const Steps steps(call);
  const tops_attr axis = axis_attr(axis_of(call));
  const Value x = steps.widened(call.input(0));
  const Value is_zero = steps.apply(TOPS_BOOL, "logical_not", {x});
  const Value zeros = steps.apply(TOPS_INT64, "cumulative_sum", {is_zero}, {axis});
  const Value is_first =
      steps.apply(TOPS_BOOL, "logical_and", {is_zero, steps.apply(TOPS_BOOL, "equal", {zeros, one()})});
  const Value is_before = steps.apply(TOPS_BOOL, "logical_not", {zeros});
  const Value terms = steps.apply("where", {is_first, one(), x});
  call.run("cumulative_prod", {terms}, terms, {axis});
  call.run("multiply", {terms, gradient_without_initial(call).operand()}, terms);
  const Value early = steps.apply("where", {is_before, terms, zero()});
  for (const Value each : {terms, early}) sum_from_end(call, each, *each);
  call.run("divide", {early, x}, early);
  call.run("where", {is_first, terms, zero()}, terms);
  steps.finish("where", {is_before, early, terms}, *call.input_grad(0));
}

Op scan(const char* name, const char* doc, Needs needs, ErrorBounds bounds, const char* accuracy,
        tops_call_fn backward) {
  return {.name = name,
          .doc = doc,
          .inputs = {Slot("x").gradient(needs)},
          .outputs = {output().in_place(bit(0))},
          .attrs = {kOnlyAxis, kAccumulatedType,
                    flag("include_initial",
                         "Whether the result starts with the initial value (0 for a sum, 1 for a product), "
                         "and so is one longer.")},
          .bounds = bounds,
          .accuracy = accuracy,
          .infer = entry<infer_scan>,
          .forward = entry<cast_first>,
          .backward = backward};
}

}  // namespace

void add_scans(Catalogue& catalogue) {
  catalogue.add("scan", scan("cumulative_sum",
                             "Running sums, compensated so that rounding errors do not build up. For sums "
                             "from the end, flip x and the output.",
                             {.input_shapes = bit(0)}, {2, 2}, kAtTerms, entry<sum_backward>));
  catalogue.add(
      "scan", scan("cumulative_prod",
                   "Running products. A product that overflows or underflows does not affect the later ones.",
                   {.inputs = bit(0)}, {2, 8},
                   "Measured at the result times the number of factors. The gradient is measured at the sum "
                   "of the same magnitudes for its terms.",
                   entry<product_backward>));
}

}  // namespace tops::ops
