// real, imag, conj and angle. Kernels take complex numbers, so these decompositions are for real ones.
#include "ops/common.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void infer_part(Call call) { call.set_output(0, part_type(call.input(0)->dtype), shape_of(*call.input(0))); }

void infer_angle(Call call) {
  const tops_operand& x = *call.input(0);
  if (x.dtype == TOPS_BOOL) fail(TOPS_ERROR_TYPE, "x is bool, but this takes numbers; cast it");
  call.set_output(0, is_inexact(x.dtype) ? part_type(x.dtype) : TOPS_FLOAT32, shape_of(x));
}

void keep(Call call) { call.run("cast", {call.input(0)}, call.output()); }
void keep_gradient(Call call) { call.run("cast", {call.output_grad()}, call.input_grad(0)); }
void fill_zeros(Call call) { fill(call, *call.output(), 0); }

void angle_on_axis(Call call) {
  const Steps steps(call);
  steps.finish("atan2", {zero(), steps.widened(call.input(0))}, *call.output());
}

template <void (*Pass)(Call)> void if_real(Call call) {
  const tops_operand& x = call->pass == TOPS_FORWARD ? *call.input(0) : *call.input_grad(0);
  if (is_complex(x.dtype)) fail(TOPS_ERROR_UNSUPPORTED, "complex numbers need a kernel");
  Pass(call);
}

template <void (*Infer)(Call), void (*Forward)(Call), void (*Backward)(Call)>
Op unary(const char* name, const char* doc, Needs needs, ErrorBounds bounds, const char* accuracy = "") {
  return {.name = name,
          .doc = doc,
          .inputs = {Slot("x").gradient(needs).in_place(bit(0))},
          .outputs = {output().in_place(bit(0))},
          .flags = TOPS_OP_TAKES_COMPLEX,
          .bounds = bounds,
          .accuracy = accuracy,
          .infer = entry<Infer>,
          .forward = entry<if_real<Forward>>,
          .backward = entry<if_real<Backward>>};
}

}  // namespace

void add_complex(Catalogue& catalogue) {
  constexpr Needs kType = {.input_shapes = bit(0)};
  const auto add = [&](Op op) { catalogue.add("complex", std::move(op)); };
  add(unary<infer_part, keep, keep_gradient>("real", "The real part of x. A real number is its own.", kType,
                                             {0, 0}));
  add(unary<infer_part, fill_zeros, zero_gradients>(
      "imag", "The imaginary part of x, which is 0 for a real number.", kType, {0, 0}));
  add(unary<infer_like, keep, keep_gradient>(
      "conj", "x with its imaginary part negated. A real number stays as it is.", {}, {0, 0}));
  add(unary<infer_angle, angle_on_axis, zero_gradients>(
      "angle", "atan2(imag(x), real(x)), from -pi to pi. Integers give float32. The gradient at 0 is 0.",
      {.inputs = bit(0)}, {3, 6},
      "Each part of a complex gradient is measured at the magnitude of the whole number."));
}

}  // namespace tops::ops
