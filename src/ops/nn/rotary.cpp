// Rotations of pairs of elements: rotate_half, rope and complex_multiply.
#include "ops/nn/geometry/rotary.h"

#include <cmath>

#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

int64_t last_extent(const tops_operand& x) {
  if (x.rank == 0) fail(TOPS_ERROR_SHAPE, "x has no axis to rotate");
  return x.shape[x.rank - 1];
}

void infer_rotate_half(Call call) {
  const tops_operand& x = *call.input(0);
  if (last_extent(x) % 2 != 0)
    fail(TOPS_ERROR_SHAPE, "the last axis of x must be even, but x has shape ", shape_of(x));
  if (x.dtype == TOPS_BOOL && call.flag("negate"))
    fail(TOPS_ERROR_TYPE, "x is bool, which cannot be negated");
  call.set_output(0, x.dtype, shape_of(x));
}

void swap_halves(Call call, const tops_operand& out, const tops_operand& x, int negated_half) {
  const int64_t half = last_extent(x) / 2;
  for (int side = 0; side < 2; ++side) {
    View to = View(out).slice(x.rank - 1, side * half, half);
    call.run("cast", {View(x).slice(x.rank - 1, (1 - side) * half, half).operand()}, to.operand());
    if (side == negated_half && call.flag("negate")) call.run("negative", {to.operand()}, to.operand());
  }
}

void rotate_half_forward(Call call) { swap_halves(call, *call.output(), *call.input(0), 0); }
void rotate_half_backward(Call call) { swap_halves(call, *call.input_grad(0), *call.output_grad(), 1); }

enum RopeSlot { kX, kPositions, kCos, kSin };

void check_positions(Call call, const Dims& rows) {
  const tops_operand& positions = *call.input(kPositions);
  if (positions.dtype == TOPS_BOOL)
    fail(TOPS_ERROR_TYPE, "positions must be integers or floats, but are bool");
  require_broadcast(positions, "positions", rows, "x without its last axis");
}

void check_table(Call call, RopeSlot slot, const char* name, const Dims& pairs) {
  const tops_operand& table = *call.input(slot);
  require_float(table, name);
  if (table.rank == 0 || last_extent(table) != pairs.back() || !broadcasts_to(shape_of(table), pairs)) {
    fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(table), ", but must broadcast to ", pairs,
         " and end in ", pairs.back(),
         " entries, one for each pair (of a table that repeats itself, take the first half)");
  }
  call.set_broadcast(slot, pairs);
}

void infer_rope(Call call) {
  const tops_operand& x = *call.input(kX);
  require_float(x, "x");
  const int64_t extent = last_extent(x);
  const int64_t width = rope_width(call, x);
  if (width < 0 || width > extent || width % 2 != 0) {
    fail(TOPS_ERROR_SHAPE, "width must be even and from 0 to the last extent of x (shape ", shape_of(x),
         "), but is ", width);
  }
  const double theta = call.attr("theta").real;
  // Below 1, the angles soon outgrow the digits in which they are worked out.
  if (!(theta >= 1) || std::isinf(theta))
    fail(TOPS_ERROR_ARGUMENT, "theta must be finite and 1 or more, but is ", theta);

  Dims shape(x.shape, x.rank - 1);
  if (call.input(kPositions) != nullptr) {
    check_positions(call, shape);
  } else {
    shape.push_back(width / 2);
    check_table(call, kCos, "cos", shape);
    check_table(call, kSin, "sin", shape);
  }
  call.set_output(0, x.dtype, shape_of(x));
}

void infer_complex_multiply(Call call) {
  Dims shape = shape_of(*call.input(0));
  broadcast_or_fail(shape, "x", *call.input(1), "y");
  for (const int slot : {0, 1}) {
    const tops_operand& z = *call.input(slot);
    const char* name = slot == 0 ? "x" : "y";
    require_float(z, name);
    if (z.rank == 0 || z.shape[z.rank - 1] % 2 != 0)
      fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(z), ", but its last axis must hold whole pairs");
    call.set_broadcast(slot, shape);
  }
  call.set_output(0, promote(call.input(0)->dtype, call.input(1)->dtype), shape);
}

// A product of complex numbers is a rotation by a table that need not have length 1.
void rotate_by(Call call, const tops_operand& x, const tops_operand& y, bool conjugates,
               const tops_operand& to) {
  View real(y);
  real.shape.back() /= 2;
  real.strides.back() *= 2;
  View imaginary = real;
  imaginary.advance(y.strides[y.rank - 1]);
  const Steps steps(call);
  const Value sin =
      conjugates ? steps.apply(y.dtype, "negative", {imaginary.operand()}) : imaginary.operand();
  View whole = broadcast_view(x.dtype == to.dtype ? x : *steps.widened(&x), shape_of(to));
  const tops_dtype type = whole.operand()->dtype;
  const Value result = type == to.dtype ? &to : call.temporary(type, whole.shape);
  call.run("rope", {whole.operand(), nullptr, real.operand(), sin}, result, {flag_attr("interleaved")});
  if (result != &to) call.run("cast", {result}, &to);
}

void complex_multiply_forward(Call call) {
  rotate_by(call, *call.input(0), *call.input(1), false, *call.output());
}

void complex_multiply_backward(Call call) {
  for (const int slot : {0, 1}) {
    if (const Value to = call.input_grad(slot))
      rotate_by(call, *call.output_grad(), *call.input(1 - slot), true, *to);
  }
}

Op complex_multiply() {
  return {.name = "complex_multiply",
          .doc =
              "Products of complex numbers, which lie along the last axis as interleaved real and imaginary "
              "parts. The other axes broadcast.",
          .inputs = {Slot("x").gradient({.inputs = bit(1), .input_shapes = bit(0)}),
                     Slot("y").gradient({.inputs = bit(0), .input_shapes = bit(1)})},
          .outputs = {output()},
          .bounds = {4, 4},
          .accuracy = concat(kAtTerms, " ", kAtBroadcastTerms),
          .infer = entry<infer_complex_multiply>,
          .forward = entry<complex_multiply_forward>,
          .backward = entry<complex_multiply_backward>};
}

Op rotate_half() {
  return {
      .name = "rotate_half",
      .doc = "Swaps the halves of the last axis, which must be even: [1, 2, 3, 4] gives [3, 4, 1, 2].",
      .inputs = {Slot("x").gradient({})},
      .outputs = {output()},
      .attrs = {flag("negate",
                     "Whether the new first half is negated, as in Hugging Face models: [-3, -4, 1, 2].")},
      .infer = entry<infer_rotate_half>,
      .forward = entry<rotate_half_forward>,
      .backward = entry<rotate_half_backward>,
  };
}

Op rope() {
  constexpr uint64_t kTables = bit(kCos) | bit(kSin);
  const Needs for_table{.inputs = bit(kX), .input_shapes = kTables};
  return {
      .name = "rope",
      .doc =
          "Rotary embedding: rotates each pair (a, b) of the last axis to (a cos - b sin, b cos + a sin). "
          "The angles come from positions, or from two tables.",
      .inputs =
          {Slot("x").gradient({.inputs = bit(kPositions) | kTables}).in_place(bit(0)),
           Slot("positions",
                "Integers or floats that broadcast to x's shape without its last axis. One that is not "
                "finite gives NaN.")
               .optional(),
           Slot("cos", "[..., width / 2], broadcast over x's other axes.").optional().gradient(for_table),
           Slot("sin", "As cos.").optional().gradient(for_table)},
      .outputs = {output().in_place(bit(kX))},
      .attrs = {real("theta", 10000, "Pair i is rotated by the angle position * theta^(-2 i / width)."),
                flag("interleaved",
                     "Whether pair i is elements 2i and 2i + 1. If not, it is i and i + width / 2."),
                open_attr(
                    "width", TOPS_ATTR_INT,
                    "How many elements of the last axis are rotated; the rest are copied. Omitted: all.")},
      .input_masks = {bit(kX) | bit(kPositions), bit(kX) | kTables},
      .bounds = {4, 4},
      .accuracy =
          "Measured at |a| + |b|. An angle from a position is within |position| * 2^-58 of the true one, "
          "and a position with a fraction adds 1 ULP of 1. A "
          "table's gradient is measured at the sum of the magnitudes of its terms, with the error of `sum` "
          "on top.",
      .infer = entry<infer_rope>,
  };
}

}  // namespace

void add_rotary(Catalogue& catalogue) {
  catalogue.add("rotary", rotate_half());
  catalogue.add("rotary", rope());
  catalogue.add("rotary", complex_multiply());
}

}  // namespace tops::ops
