// cast, copy and ones_like.
#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/complex/parts.h"
#include "ops/ops.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

void infer_cast(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_operand* out = call.output();
  const bool broadcasts = out != nullptr && broadcasts_to(shape_of(x), shape_of(*out));
  const tops_dtype dtype = asked_type(call, x.dtype);
  require_both_parts(x, "x", dtype);
  call.set_output(0, dtype, shape_of(broadcasts ? *out : x));
}

void cast_backward(Call call) { sum_to(call, *call.output_grad(), *call.input_grad(0)); }

// Only `copy` can bring the gradient from another device, and only a gradient of its own shape.
void copy_backward(Call call) {
  const tops_operand& gradient = *call.input_grad(0);
  if (shape_of(gradient) != shape_of(*call.output_grad())) return cast_backward(call);
  call.run("copy", {gradient_for(gradient, View(*call.output_grad())).operand()}, &gradient);
}

Op cast_op(const char* name, const char* doc, uint32_t flags, tops_call_fn backward) {
  return {
      .name = name,
      .doc = doc,
      .inputs = {Slot("x", "Broadcast to the output's shape, if an output is given.")
                     .gradient({.input_shapes = bit(0)})},
      .outputs = {output().in_place(bit(0))},
      .attrs = {open_attr("dtype", TOPS_ATTR_DTYPE,
                          "The result's type. Omitted: that of the output given, else x's."),
                flag("saturate",
                     "Whether a value out of range becomes the nearest finite one. If not, integers wrap and "
                     "floats become infinite, or NaN in float8_e4m3fn.")},
      .flags = flags | TOPS_OP_TAKES_STORAGE_TYPES,
      .bounds = {0.5, 0.5},
      .accuracy = kAtBroadcastTerms,
      .infer = entry<infer_cast>,
      .backward = backward,
  };
}

void fill_ones(Call call) { fill(call, *call.output(), 1); }

}  // namespace

void add_casts(Catalogue& catalogue) {
  catalogue.add(
      "cast",
      cast_op("cast",
              "x in another type or layout, rounded once to nearest even. A float becomes an integer by "
              "truncating and saturating, and NaN becomes 0. A complex number can become only another, or a "
              "bool.",
              0, entry<cast_backward>));
  catalogue.add("cast", cast_op("copy", "As cast, and x and the output may be on different devices.",
                                TOPS_OP_CROSSES_DEVICES, entry<copy_backward>));
  catalogue.add("transform", {
                                 .name = "ones_like",
                                 .doc = "Ones, in x's shape and type.",
                                 .inputs = {Slot("x").gradient({}).in_place(bit(0))},
                                 .outputs = {output().in_place(bit(0))},
                                 .infer = entry<infer_like>,
                                 .forward = entry<fill_ones>,
                                 .backward = entry<zero_gradients>,
                             });
}

}  // namespace tops::ops
