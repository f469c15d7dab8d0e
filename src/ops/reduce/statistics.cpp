// The reductions whose result is always a float.
#include <cmath>

#include "ops/common.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void infer_statistic(Call call) {
  if (const tops_attr* correction = call.find_attr("correction")) check_non_negative(*correction);
  set_reduced_output(call, float_type(call));
}

void infer_mean(Call call) {
  const tops_dtype x = call.input(0)->dtype;
  const bool has_complex = is_complex(x) || is_complex(dtype_attr_or(call, x));
  set_reduced_output(call, has_complex ? accumulated_type(call) : float_type(call));
}

int64_t slice_length(Call call) { return element_count(pick(shape_of(*call.input(0)), reduced_axes(call))); }

void mean_backward(Call call) {
  const Steps steps(call);
  const int64_t length = slice_length(call);
  const tops_operand divisor = scalar_operand(length);
  steps.finish("divide", {steps.widened(kept_gradient(call).operand()), &divisor}, *call.input_grad(0));
}

void infer_norm(Call call) {
  const double ord = call.attr("ord").real;
  if (std::isnan(ord)) fail(TOPS_ERROR_ARGUMENT, "ord is NaN");
  check_power(call.attr("ord"));
  if (ord < 0 && slice_length(call) == 0) {
    fail(TOPS_ERROR_SHAPE, "x has shape ", shape_of(*call.input(0)), ", and a negative ord needs an element");
  }
  infer_statistic(call);
}

// `out` keeps the axes.
void find_norm(Call call, Value x, double ord, const tops_operand& out) {
  const Steps steps(call);
  const AxisSet axes = reduced_axes(call);
  const Dims list = list_of(axes);
  const tops_attr over = list_attr("axes", list);
  if (ord > 0) {
    return call.run("distance", {x, zero()}, &out,
                    {over, flag_attr("keepdims"), dtype_attr(out.dtype), string_attr("metric", "minkowski"),
                     float_attr("p", ord)});
  }
  if (ord == 0) {
    return call.run("sum", {steps.apply(TOPS_BOOL, "cast", {x})}, &out,
                    {over, flag_attr("keepdims"), dtype_attr(out.dtype)});
  }
  // The least magnitude, over the norm of its ratios to all of them, which lie between 0 and 1.
  const Value sizes = steps.apply("abs", {steps.widened(x)});
  const Value least = steps.reduce("min", sizes, axes);
  if (std::isinf(ord)) return call.run("cast", {least}, &out);
  const Value ratios = steps.apply("where", {steps.apply(TOPS_BOOL, "equal", {sizes, least}), one(),
                                             steps.apply("divide", {least, sizes})});
  steps.finish("divide", {least, steps.reduce("vector_norm", ratios, axes, {float_attr("ord", -ord)})}, out);
}

void norm_forward(Call call) {
  const Dims kept = reduced_shape(shape_of(*call.input(0)), reduced_axes(call), true);
  find_norm(call, call.input(0), call.attr("ord").real,
            *broadcast_reduced(*call.output(), reduced_axes(call), kept).operand());
}

// The gradient does not depend on the scale of x. This is a factor for each slice that brings a norm which
// has overflowed, or may have lost digits as a subnormal, back into range.
Value factor_for(const Steps& steps, Value norm) {
  const std::array numbers = {0x1p-64, 0x1p64, steps.type() == TOPS_FLOAT64 ? 0x1p-1000 : 0x1p-100};
  const tops_operand down = scalar_operand(numbers[0]);
  const tops_operand up = scalar_operand(numbers[1]);
  const tops_operand tiny = scalar_operand(numbers[2]);
  const Value if_finite =
      steps.apply("where", {steps.apply(TOPS_BOOL, "less", {norm, &tiny}), steps.widened(&up), one()});
  return steps.apply("where", {steps.apply(TOPS_BOOL, "isinf", {norm}), &down, if_finite});
}

// (|x| factor / norm)^power
Value power_of_ratio(const Steps& steps, Value x, Value factor, Value norm, double power) {
  const tops_operand exponent = scalar_operand(power);
  const auto raised = [&](Value base) { return steps.apply("pow", {base, &exponent}); };
  const auto sizes_times = [&](Value by) { return steps.apply("abs", {steps.apply("multiply", {x, by})}); };
  if (power < -0.5 || power >= 1) return raised(steps.apply("divide", {sizes_times(factor), norm}));
  // Such a power may be in range though the ratio is not, nor an element that has been shrunk.
  const Value unshrunk =
      steps.apply("divide", {raised(sizes_times(steps.apply("maximum", {factor, one()}))), raised(norm)});
  return steps.apply("multiply", {unshrunk, raised(steps.apply("minimum", {factor, one()}))});
}

// g sign(x) (|x| / norm)^(ord - 1), and 0 where x is.
void norm_gradient(Call call, Value given, const tops_operand& to) {
  const double ord = call.attr("ord").real;
  if (ord == 0) return fill(call, to, 0);
  const Steps steps(call);
  View kept = kept_gradient(call);
  const Value g = steps.widened(kept.operand());
  const Value x = steps.widened(given);
  if (ord == 1) return steps.finish("multiply", {steps.apply("sign", {x}), g}, to);
  const Value norm = call.temporary(steps.type(), kept.shape);
  find_norm(call, x, ord, *norm);
  if (std::isinf(ord)) {
    const Value sizes = steps.apply("abs", {x});
    share_among_ties(call, sizes, norm, g, reduced_axes(call), *sizes);
    return steps.finish("multiply", {sizes, steps.apply("sign", {x})}, to);
  }
  const Value factor = factor_for(steps, norm);
  const Value scaled = steps.apply("multiply", {x, factor});
  find_norm(call, scaled, ord, *norm);
  if (ord == 2) return steps.finish("multiply", {steps.apply("divide_no_nan", {scaled, norm}), g}, to);
  const Value slopes = power_of_ratio(steps, x, factor, norm, ord - 1);
  call.run("multiply", {slopes, g}, slopes);
  call.run("where", {steps.apply(TOPS_BOOL, "logical_and", {x, norm}), slopes, zero()}, slopes);
  steps.finish("multiply", {slopes, steps.apply("sign", {x})}, to);
}

void norm_backward(Call call) {
  const tops_operand& to = *call.input_grad(0);
  if (!is_complex(to.dtype)) return norm_gradient(call, call.input(0), to);
  const Steps steps(call);
  const tops_dtype type = complex_type(steps.type());
  const Value x = &row_major_as(call, *call.input(0), type);
  const Value by_size = call.temporary(steps.type(), shape_of(to));
  norm_gradient(call, steps.apply("abs", {x}), *by_size);
  const Value result = destination_of(call, to, type, shape_of(to), true);
  call.run("multiply", {steps.apply(type, "sign", {x}), by_size}, result);
  if (result != &to) call.run("cast", {result}, &to);
}

Op statistic(const char* name, const char* doc, ErrorBounds bounds, const char* accuracy,
             const std::vector<AttrSpec>& more = {}) {
  Op op = {.name = name,
           .doc = doc,
           .inputs = {Slot("x").gradient({.inputs = bit(0)})},
           .outputs = {output()},
           .attrs = {kAllAxes, kKeepdims, kFloatType},
           .bounds = bounds,
           .accuracy = accuracy,
           .infer = entry<infer_statistic>};
  op.attrs.insert(op.attrs.end(), more.begin(), more.end());
  return op;
}

}  // namespace

void add_statistics(Catalogue& catalogue) {
  const auto add = [&](Op op) { catalogue.add("statistic", std::move(op)); };
  Op mean =
      statistic("mean", "The mean over axes, with no overflow on the way. The mean of no elements is NaN.",
                {36, 1}, "Measured at the mean of the magnitudes.");
  mean.inputs = {Slot("x").gradient({.input_shapes = bit(0)})};
  mean.infer = entry<infer_mean>;
  mean.backward = entry<mean_backward>;
  add(std::move(mean));

  constexpr const char* kAtDeviations =
      "The gradient's bound is measured at the gradient of the element furthest from the mean.";
  constexpr AttrSpec kCorrection =
      tolerance("correction", 0,
                "Subtracted from the number of elements to give the divisor: use 1 for the sample variance. "
                "If the divisor is 0 or less, the result is NaN.");
  add(statistic(
      "var",
      "The variance over axes. The mean is subtracted first, so a large mean causes no loss of accuracy.",
      {48, 48}, kAtDeviations, {kCorrection}));
  add(statistic("std",
                "The standard deviation: the square root of var. It is right even where var itself would "
                "overflow or underflow.",
                {48, 48}, kAtDeviations, {kCorrection}));

  Op norm = statistic("vector_norm", "The norm over axes, with no overflow or underflow on the way.",
                      {80, 80}, "The bound holds for |ord| from 1/2 to 8, for 0 and for the infinities.",
                      {real("ord", 2,
                            "The power. 0 counts the nonzero elements, and the infinities give the "
                            "greatest and the least magnitude.")});
  norm.infer = entry<infer_norm>;
  norm.forward = entry<norm_forward>;
  norm.backward = entry<norm_backward>;
  add(std::move(norm));

  add(statistic("logsumexp", "log(sum(exp(x))) over axes, with no overflow on the way.", {36, 40},
                "Forward is measured at 1 + |max| + |result|."));
  add(statistic("entropy", "-sum(x log(x)) over axes, in nats. A zero adds nothing.", {36, 4},
                "Measured at the sum of the magnitudes of the terms. So is the gradient, whose terms are "
                "-log(x) and -1."));
}

}  // namespace tops::ops
