// sort, argsort and topk.
#include "ops/common.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

template <bool GivesIndices> void infer_sort(Call call) {
  axis_of(call);
  call.set_output(0, GivesIndices ? TOPS_INT64 : call.input(0)->dtype, shape_of(*call.input(0)));
}

Value order_of(Call call) {
  return Steps(call).apply(TOPS_INT64, "argsort", {call.input(0)},
                           {call.attr("axis"), call.attr("descending")});
}

void sort_forward(Call call) {
  call.run("take_along_axis", {call.input(0), order_of(call)}, call.output(), {call.attr("axis")});
}

// Each element's gradient goes back to where it came from.
void put_back(Call call, Value indices) {
  const tops_operand& to = *call.input_grad(0);
  const Value g = call.output_grad();
  fill(call, to, 0);
  call.run("scatter", {&to, indices, g->dtype == to.dtype ? g : Steps(call).apply(to.dtype, "cast", {g})},
           &to, {call.attr("axis")});
}

void sort_backward(Call call) { put_back(call, order_of(call)); }

void infer_topk(Call call) {
  Dims shape = shape_of(*call.input(0));
  const int axis = axis_of(call);
  const int64_t k = call.attr("k").integer;
  if (k < 0 || k > shape[axis]) {
    fail(TOPS_ERROR_ARGUMENT, "k must be from 0 to ", shape[axis], ", the extent of axis ", axis,
         " of shape ", shape, ", but is ", k);
  }
  shape[axis] = k;
  call.set_output(0, call.input(0)->dtype, shape);
  call.set_output(1, TOPS_INT64, shape);
}

void topk_backward(Call call) {
  refuse_bad_indices(call, *call.input_grad(0), call.output(1));
  put_back(call, call.output(1));
}

}  // namespace

void add_sorting(Catalogue& catalogue) {
  const std::vector<AttrSpec> attrs = {
      kLastAxis, flag("descending", "Whether the greatest comes first."),
      flag("stable", "It changes nothing: equal elements always keep their order.", true)};
  catalogue.add("sorting", {.name = "sort",
                            .doc = "x sorted along an axis. NaN is above every number, and -0 equals +0.",
                            .inputs = {Slot("x").gradient({.inputs = bit(0)})},
                            .outputs = {output()},
                            .attrs = attrs,
                            .infer = entry<infer_sort<false>>,
                            .forward = entry<sort_forward>,
                            .backward = entry<sort_backward>});
  catalogue.add("sorting",
                {.name = "argsort",
                 .doc = "The indices that sort x: take_along_axis of x at them gives what sort does.",
                 .inputs = {Slot("x")},
                 .outputs = {Slot("out", "int64.")},
                 .attrs = attrs,
                 .infer = entry<infer_sort<true>>});
  catalogue.add(
      "sorting",
      {.name = "topk",
       .doc = "The first k elements of what sort gives, and their indices in x.",
       .inputs = {Slot("x").gradient({.input_shapes = bit(0), .outputs = bit(1)})},
       .outputs = {Slot("values").differentiable(), Slot("indices", "int64.")},
       .attrs = {required(open_attr("k", TOPS_ATTR_INT, "The number of elements to keep.")), kLastAxis,
                 flag("largest", "Whether the greatest come first, or the least.", true)},
       .infer = entry<infer_topk>,
       .backward = entry<topk_backward>});
}

}  // namespace tops::ops
