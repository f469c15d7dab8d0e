// upsample, one axis at a time. Where an element comes from is worked out in integers, so it is exact.
#include "ops/conv/geometry/upsample.h"
#include "base/checked.h"
#include "ops/common.h"
#include "ops/conv/geometry/windows.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum UpsampleMode;

void infer(Call call) {
  const tops_operand& x = *call.input(0);
  require_image(x);
  if (upsample_mode(call) == kLinear) require_float(x, "x");
  if (upsample_mode(call) != kLinear && call.flag("align_corners"))
    fail(TOPS_ERROR_ARGUMENT, "align_corners is only for the linear mode");
  const bool has_size = call.find_attr("size") != nullptr;
  if (has_size == (call.find_attr("factor") != nullptr))
    fail(TOPS_ERROR_ARGUMENT, "exactly one of size and factor must be given");
  const Dims asked = per_axis(call, has_size ? "size" : "factor", x.rank - 2, 1);
  Dims shape = shape_of(x);
  for (int axis = 2; axis < x.rank; ++axis) {
    if (x.shape[axis] == 0) fail(TOPS_ERROR_SHAPE, "x has no element along axis ", axis);
    shape[axis] = checked_mul(asked[axis - 2], has_size ? 1 : x.shape[axis], "the result's extent");
    checked_mul(checked_mul(shape[axis], 4, "the result's extent"), x.shape[axis],
                "the product of the extents");
  }
  call.set_output(0, x.dtype, shape);
}

// Along one axis, each result is a weighted sum of `count` elements of x: one for nearest, two for linear.
struct Interpolation {
  Interpolation(Call call, int axis, int64_t from, int64_t to) {
    const Steps steps(call);
    const auto [start, step, unit] = sampling_of(call, from, to);
    View line = progression(call, start, step, to, call.input(0)->rank - axis);
    while (line.shape.rank() < call.input(0)->rank) line.insert(0);
    const int64_t end = (from - 1) * unit;
    const tops_operand divisor = scalar_operand(unit);
    const tops_operand last = scalar_operand(end);
    const auto in_int64 = [&](const char* op, Values inputs) { return steps.apply(TOPS_INT64, op, inputs); };
    const Value positions = in_int64("clip", {line.operand(), zero(), &last});
    indices[0] = in_int64("floor_divide", {positions, &divisor});
    if (upsample_mode(call) != kLinear) return;
    count = 2;
    const Value past = in_int64("remainder", {positions, &divisor});
    indices[1] = in_int64("add", {indices[0], in_int64("sign", {past})});
    // A result that lies on an element takes half of it twice, and not weights of 1 and 0, since 0 times an
    // infinity is NaN.
    const double half = 0.5;
    const tops_operand even = scalar_operand(half);
    const Value is_between = steps.apply(TOPS_BOOL, "not_equal", {past, zero()});
    const auto weight = [&](Value share) {
      return steps.apply("where",
                         {is_between, steps.apply("divide", {steps.widened(share), &divisor}), &even});
    };
    weights = {weight(in_int64("subtract", {&divisor, past})), weight(past)};
  }

  int count = 1;
  std::array<Value, 2> indices = {};
  std::array<Value, 2> weights = {};
};

// Calls pass(from, axis, to) for each axis whose extent changes, the last one while the image is smallest.
template <class Pass> void resize(Call call, Value from, const tops_operand& result, Pass pass) {
  const bool grows = element_count(shape_of(result)) > element_count(shape_of(*from));
  for (int n = 2; n < result.rank; ++n) {
    const int axis = grows ? result.rank + 1 - n : n;
    Dims shape = shape_of(*from);
    if (shape[axis] == result.shape[axis]) continue;
    shape[axis] = result.shape[axis];
    const Value to = destination_of(call, result, from->dtype, shape, shape == shape_of(result));
    pass(from, axis, to);
    from = to;
  }
  if (from != &result) call.run("cast", {from}, &result);
}

void forward(Call call) {
  const Value x = upsample_mode(call) == kLinear ? Steps(call).widened(call.input(0)) : call.input(0);
  resize(call, x, *call.output(), [&](Value from, int axis, Value to) {
    const Interpolation interpolation(call, axis, from->shape[axis], to->shape[axis]);
    for (int n = 0; n < interpolation.count; ++n) {
      const Value term = n == 0 ? to : call.temporary(to->dtype, shape_of(*to));
      call.run("take_along_axis", {from, interpolation.indices[n]}, term, {axis_attr(axis)});
      if (interpolation.count > 1) call.run("multiply", {term, interpolation.weights[n]}, term);
      if (n > 0) call.run("add", {to, term}, to);
    }
  });
}

void backward(Call call) {
  const Steps steps(call);
  resize(call, steps.widened(call.output_grad()), *call.input_grad(0), [&](Value g, int axis, Value to) {
    const Interpolation interpolation(call, axis, to->shape[axis], g->shape[axis]);
    fill(call, *to, 0);
    for (int n = 0; n < interpolation.count; ++n) {
      const Value terms =
          interpolation.count > 1 ? steps.apply("multiply", {g, interpolation.weights[n]}) : g;
      call.run("scatter_add", {to, interpolation.indices[n], terms}, to, {axis_attr(axis)});
    }
  });
}

}  // namespace

void add_upsample(Catalogue& catalogue) {
  catalogue.add(
      "network",
      {.name = "upsample",
       .doc = "x at another size, larger or smaller, as PyTorch's interpolate gives it without antialiasing.",
       .inputs = {Slot("x", "[batch, channels, ...], with 1 to 3 spatial axes.")
                      .gradient({.input_shapes = bit(0)})},
       .outputs = {output("Of x's type.")},
       .attrs =
           {open_attr("size", TOPS_ATTR_INTS, "The new extents: one entry, or one for each spatial axis."),
            open_attr("factor", TOPS_ATTR_INTS,
                      "Instead of size: the factor by which each extent is multiplied."),
            choice(
                "mode", "nearest nearest_exact linear",
                "nearest takes the element of x in which an output element starts, and nearest_exact the one "
                "that holds its centre. linear is bilinear for two spatial axes, and trilinear for three."),
            flag("align_corners",
                 "For linear: if true, the centres of the first and last elements of x and of the result are "
                 "aligned; if false, their outer edges are.")},
       .bounds = {10, 18},
       .accuracy = concat(kAtTerms, " The forward pass of the nearest modes is exact."),
       .infer = entry<infer>,
       .forward = entry<forward>,
       .backward = entry<backward>,
       .layouts = kImageLayouts});
}

}  // namespace tops::ops
