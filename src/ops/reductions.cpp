#include "layout/axes.h"
#include "ops/common.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

AxisSet axes_of(Call call, const tops_operand& x) {
  return resolve_axes(call.find_attr("axes"), shape_of(x));
}

void infer_sum(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_dtype widest = is_unsigned(x.dtype) ? TOPS_UINT64 : TOPS_INT64;
  const tops_dtype dtype = dtype_attr_or(call, is_float(x.dtype) ? x.dtype : widest);
  if (dtype == TOPS_BOOL) fail(TOPS_ERROR_TYPE, "dtype is bool, but a sum is a number");
  call.set_output(0, dtype, reduced_shape(shape_of(x), axes_of(call, x), call.flag("keepdims")));
}

// Backends add in the result's kind of number, so floats that are to be added as integers are cast first.
void cast_then_sum(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_operand& out = *call.output();
  if (!is_float(x.dtype) || is_float(out.dtype)) fail(TOPS_ERROR_UNSUPPORTED, "it needs a kernel");
  const tops_operand* cast = call.temporary(out.dtype, shape_of(x));
  call.run("cast", {&x}, cast);
  call.run("sum", {cast}, &out,
           {list_attr("axes", list_of(axes_of(call, x))), call.attr("keepdims"), call.attr("dtype")});
}

void spread_gradient(Call call) {
  const tops_operand& gradient = *call.input_grad(0);
  View spread(*call.output_grad());
  spread.strides = spread_strides(spread.strides, axes_of(call, gradient), gradient.rank);
  spread.shape = shape_of(gradient);
  call.run("cast", {spread.operand()}, &gradient);
}

}  // namespace

void add_reductions(Catalogue& catalogue) {
  catalogue.add(
      "reduction",
      {
          .name = "sum",
          .doc = "The sum over axes. Floats are added pairwise in float32 or wider and rounded once; "
                 "integers wrap.",
          .inputs = {Slot("x").gradient({.input_shapes = bit(0)})},
          .outputs = {output()},
          .attrs =
              {kAllAxes, kKeepdims,
               open_attr(
                   "dtype", TOPS_ATTR_DTYPE,
                   "The result's type. Omitted: x's if that is a float, uint64 if unsigned, else int64.")},
          .bounds = {32, 0.5},
          .accuracy = kAtTerms,
          .infer = entry<infer_sum>,
          .forward = entry<cast_then_sum>,
          .backward = entry<spread_gradient>,
      });
}

}  // namespace tops::ops
