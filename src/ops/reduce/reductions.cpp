// The reductions that add, multiply, compare or count.
#include "ops/common.h"
#include "ops/complex/parts.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void infer_accumulation(Call call) { set_reduced_output(call, accumulated_type(call)); }

void broadcast_gradient(Call call) {
  const tops_operand& to = *call.input_grad(0);
  call.run("cast", {gradient_for(to, kept_gradient(call)).operand()}, &to);
}

void require_elements(Call call) {
  const Dims shape = shape_of(*call.input(0));
  if (element_count(pick(shape, reduced_axes(call))) != 0) return;
  fail(TOPS_ERROR_SHAPE, "x has shape ", shape, ", so the axes ", list_of(reduced_axes(call)),
       " have no element to choose");
}

void infer_extreme(Call call) {
  require_elements(call);
  set_reduced_output(call, call.input(0)->dtype);
}

void extreme_backward(Call call) {
  View gradient = kept_gradient(call);
  View extreme = broadcast_reduced(*call.output(), reduced_axes(call), gradient.shape);
  share_among_ties(call, call.input(0), extreme.operand(), gradient.operand(), reduced_axes(call),
                   *call.input_grad(0));
}

void infer_arg_reduction(Call call) {
  require_elements(call);
  set_reduced_output(call, TOPS_INT64);
}

template <tops_dtype Result> void infer_as(Call call) { set_reduced_output(call, Result); }

void reduce_as_bools(Call call, const char* op) {
  const Value x = call.input(0);
  const Dims axes = list_of(reduced_axes(call));
  call.run(op, {x->dtype == TOPS_BOOL ? x : Steps(call).apply(TOPS_BOOL, "cast", {x})}, call.output(),
           {list_attr("axes", axes), call.attr("keepdims")});
}

template <bool All> void any_or_all(Call call) {
  if (element_count(shape_of(*call.input(0))) == 0) return fill(call, *call.output(), All ? 1 : 0);
  reduce_as_bools(call, All ? "min" : "max");
}

void count_nonzero(Call call) { reduce_as_bools(call, "sum"); }

Op extreme(const char* name, const char* doc) {
  return {.name = name,
          .doc = doc,
          .inputs = {Slot("x").gradient({.inputs = bit(0), .outputs = bit(0)})},
          .outputs = {output()},
          .attrs = {kAllAxes, kKeepdims},
          .bounds = {0, 0.5},
          .infer = entry<infer_extreme>,
          .backward = entry<extreme_backward>};
}

Op arg_reduction(const char* name, const char* doc) {
  return {.name = name,
          .doc = doc,
          .inputs = {Slot("x")},
          .outputs = {Slot("out", "int64.")},
          .attrs = {open_attr("axis", TOPS_ATTR_INT,
                              "The axis to reduce. Omitted: all of x, as if flattened in row-major order."),
                    kKeepdims},
          .infer = entry<infer_arg_reduction>};
}

Op logical_reduction(const char* name, const char* doc, tops_call_fn infer, tops_call_fn forward) {
  return {.name = name,
          .doc = doc,
          .inputs = {Slot("x")},
          .outputs = {Slot("out")},
          .attrs = {kAllAxes, kKeepdims},
          .infer = infer,
          .forward = forward};
}

}  // namespace

void add_reductions(Catalogue& catalogue) {
  const auto add = [&](Op op) { catalogue.add("reduction", std::move(op)); };
  add({.name = "sum",
       .doc = "The sum over axes. Floats are added pairwise in float32 or wider and rounded once; integers "
              "wrap.",
       .inputs = {Slot("x").gradient({.input_shapes = bit(0)})},
       .outputs = {output()},
       .attrs = {kAllAxes, kKeepdims, kAccumulatedType},
       .bounds = {32, 0.5},
       .accuracy = kAtTerms,
       .infer = entry<infer_accumulation>,
       .forward = entry<cast_first>,
       .backward = entry<broadcast_gradient>});
  add({.name = "prod",
       .doc = "The product over axes. Floats overflow or underflow only if the result does; integers wrap.",
       .inputs = {Slot("x").gradient({.inputs = bit(0)})},
       .outputs = {output()},
       .attrs = {kAllAxes, kKeepdims, kAccumulatedType},
       .bounds = {2, 4},
       .accuracy =
           "Measured at the result times the number of factors. The gradient of an infinity or a NaN is NaN.",
       .infer = entry<infer_accumulation>,
       .forward = entry<cast_first>});
  add(extreme(
      "max", "The greatest element over axes, which must not be empty. NaN propagates, and -0 is below +0."));
  add(extreme("min", "The least element over axes, with the same rules as max."));
  add(arg_reduction(
      "argmax", "The index of the first greatest element, or of the first NaN. There must be an element."));
  add(arg_reduction("argmin",
                    "The index of the first least element, or of the first NaN. There must be an element."));
  add(logical_reduction("any", "Whether some element over axes is nonzero.", entry<infer_as<TOPS_BOOL>>,
                        entry<any_or_all<false>>));
  add(logical_reduction("all", "Whether every element over axes is nonzero.", entry<infer_as<TOPS_BOOL>>,
                        entry<any_or_all<true>>));
  add(logical_reduction("count_nonzero", "How many elements over axes are nonzero, as int64.",
                        entry<infer_as<TOPS_INT64>>, entry<count_nonzero>));
}

}  // namespace tops::ops
