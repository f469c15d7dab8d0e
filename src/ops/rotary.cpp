// rotate_half and rope.
#include "layout/rotary.h"

#include <cmath>

#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/schema.h"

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
  if (!is_integer(positions.dtype))
    fail(TOPS_ERROR_TYPE, "positions must be integers, but are ", dtype_name(positions.dtype));
  if (!broadcasts_to(shape_of(positions), rows)) {
    fail(TOPS_ERROR_SHAPE, "positions has shape ", shape_of(positions), ", which does not broadcast to ",
         rows, ", the shape of x without its last axis");
  }
}

void check_table(Call call, RopeSlot slot, const char* name, const Dims& pairs) {
  const tops_operand& table = *call.input(slot);
  if (!is_float(table.dtype))
    fail(TOPS_ERROR_TYPE, name, " must be a float, but is ", dtype_name(table.dtype));
  if (table.rank == 0 || last_extent(table) != pairs.back() || !broadcasts_to(shape_of(table), pairs)) {
    fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(table), ", but must broadcast to ", pairs,
         " and end in ", pairs.back(),
         " entries, one for each pair (of a table that repeats itself, take the first half)");
  }
  call.set_broadcast(slot, pairs);
}

void infer_rope(Call call) {
  const tops_operand& x = *call.input(kX);
  if (!is_float(x.dtype)) fail(TOPS_ERROR_TYPE, "x must be a float, but is ", dtype_name(x.dtype));
  const int64_t extent = last_extent(x);
  const int64_t width = rope_width(call, x);
  if (width < 0 || width > extent || width % 2 != 0) {
    fail(TOPS_ERROR_SHAPE, "width must be even and from 0 to the last extent of x (shape ", shape_of(x),
         "), but is ", width);
  }
  const double theta = call.attr("theta").real;
  if (!(theta > 0) || std::isinf(theta))
    fail(TOPS_ERROR_ARGUMENT, "theta must be finite and above 0, but is ", theta);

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
          "Rotary embedding: turns each pair (a, b) of the last axis to (a cos - b sin, b cos + a sin). The "
          "angles come "
          "from positions, or from two tables.",
      .inputs =
          {Slot("x").gradient({.inputs = bit(kPositions) | kTables}).in_place(bit(0)),
           Slot("positions", "Integers that broadcast to x's shape without its last axis.").optional(),
           Slot("cos", "[..., width / 2], broadcast over x's other axes.").optional().gradient(for_table),
           Slot("sin", "As cos.").optional().gradient(for_table)},
      .outputs = {output().in_place(bit(kX))},
      .attrs = {real("theta", 10000, "Pair i turns by position * theta^(-2 i / width)."),
                flag("interleaved",
                     "Whether pair i is elements 2i and 2i + 1. If not, it is i and i + width / 2."),
                open_attr("width", TOPS_ATTR_INT,
                          "How many elements turn; the rest are copied. Omitted: all.")},
      .input_masks = {bit(kX) | bit(kPositions), bit(kX) | kTables},
      .bounds = {4, 4},
      .accuracy =
          "At |a| + |b|. An angle from a position is within |position| * 2^-58 of the true one. A table's "
          "gradient "
          "is at the sum of the magnitudes of its terms, with the error of `sum` on top.",
      .infer = entry<infer_rope>,
  };
}

}  // namespace

void add_rotary(Catalogue& catalogue) {
  catalogue.add("rotary", rotate_half());
  catalogue.add("rotary", rope());
}

}  // namespace tops::ops
