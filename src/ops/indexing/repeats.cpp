// Ops that repeat elements or move them along an axis: repeat, repeat_interleave and roll.
#include <bit>
#include <utility>

#include "base/checked.h"
#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/indexing/geometry/repeat.h"
#include "ops/scalars.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void require_integers(const tops_operand& repeats) {
  if (!is_integer(repeats.dtype))
    fail(TOPS_ERROR_TYPE, "repeats must be of an integer type, but is ", dtype_name(repeats.dtype));
}

void infer_repeat(Call call) {
  const tops_operand& repeats = *call.input(1);
  if (!is_scalar(repeats))
    fail(TOPS_ERROR_SLOTS, "repeats must be a scalar; for a tensor of counts, call repeat_interleave");
  require_integers(repeats);
  type_scalar(call, 1, "repeats", TOPS_INT64);
  int64_t count = 0;
  std::memcpy(&count, address_of(repeats), sizeof(count));
  if (count < 0) fail(TOPS_ERROR_ARGUMENT, "repeats must be 0 or more, but is ", count);
  if (call.input(0)->rank == kMaxRank)
    fail(TOPS_ERROR_SHAPE, "x has ", kMaxRank, " axes, which leaves none for the copies");
  RepeatedAxis result(call);
  result.shape[result.axis] = checked_mul(result.shape[result.axis], count, "the repeated extent");
  call.set_output(0, call.input(0)->dtype, result.shape);
}

// Views of x and of the result at one rank, with an axis for the copies after the one that is repeated.
std::array<View, 2> with_copies(Call call, const tops_operand& x, const tops_operand& result) {
  const RepeatedAxis repeated(call);
  const int copies = repeated.is_flat ? x.rank : repeated.axis + 1;
  View whole(result);
  whole.split(repeated.axis, repeated.shape[repeated.axis]);
  if (repeated.is_flat) {
    const int64_t count = whole.shape[1];
    whole.shape = shape_of(x);
    whole.shape.push_back(count);
    whole.strides = row_major_strides(whole.shape);
    for (int axis = 0; axis <= copies; ++axis) whole.strides[axis] *= result.strides[0];
  }
  return {View(x).insert(copies), whole};
}

void repeat_forward(Call call) {
  auto [x, out] = with_copies(call, *call.input(0), *call.output());
  call.run("cast", {x.operand()}, out.operand());
}

void repeat_backward(Call call) {
  auto [to, g] = with_copies(call, *call.input_grad(0), *call.output_grad());
  sum_to(call, *g.operand(), *to.operand());
}

void infer_repeat_interleave(Call call) {
  RepeatedAxis result(call);
  const tops_operand& repeats = *call.input(1);
  require_broadcast(repeats, "repeats", {result.shape[result.axis]}, "the axis that is repeated");
  require_integers(repeats);
  result.shape[result.axis] = -1;
  call.set_output(0, call.input(0)->dtype, result.shape);
}

// How far each axis of `shape` is rolled, from 0 to below its extent.
Dims shifts_of(Call call, const Dims& shape) {
  const tops_attr& given = call.attr("shift");
  const tops_attr* axes = call.find_attr("axes");
  const int64_t count = axes != nullptr ? axes->count : 1;
  if (given.count != 1 && given.count != count) {
    fail(TOPS_ERROR_ARGUMENT, "shift has ", given.count, " entries, but must have one",
         axes != nullptr ? ", or one for each of axes" : " when axes is omitted");
  }
  Dims shifts = Dims::filled(shape.rank(), 0);
  for (int64_t n = 0; n < count; ++n) {
    const int axis = axes != nullptr ? resolve_axis(axes->list[n], shape) : 0;
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    const __int128 sum = __int128{shifts[axis]} + given.list[given.count == 1 ? 0 : n] % extent + extent;
    shifts[axis] = static_cast<int64_t>(sum % extent);
  }
  return shifts;
}

Dims rolled_shape(Call call, const tops_operand& x) {
  return call.find_attr("axes") != nullptr ? shape_of(x) : Dims{element_count(shape_of(x))};
}

void infer_roll(Call call) {
  shifts_of(call, rolled_shape(call, *call.input(0)));
  infer_like(call);
}

// Two copies for one axis, four for two, and so on.
void copy_rolled(Call call, View from, View to, const Dims& shifts, AxisSet axes) {
  if (axes == 0) return call.run("cast", {from.operand()}, to.operand());
  const int axis = std::countr_zero(axes);
  const int64_t wrapped = shifts[axis];
  const int64_t rest = from.shape[axis] - wrapped;
  axes &= axes - 1;
  copy_rolled(call, View(from).slice(axis, 0, rest), View(to).slice(axis, wrapped, rest), shifts, axes);
  copy_rolled(call, from.slice(axis, rest, wrapped), to.slice(axis, 0, wrapped), shifts, axes);
}

void roll(Call call, const tops_operand& x, const tops_operand& result, bool is_reversed) {
  const Dims shape = rolled_shape(call, x);
  const auto in_shape = [&](const tops_operand& dense) {
    View view(dense);
    view.shape = shape;
    view.strides = row_major_strides(shape);
    return view;
  };
  Dims shifts = shifts_of(call, shape);
  AxisSet axes = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shifts[axis] == 0) continue;
    axes |= AxisSet{1} << axis;
    if (is_reversed) shifts[axis] = shape[axis] - shifts[axis];
  }
  const bool flattens = shape != shape_of(x);
  View from = flattens ? in_shape(row_major_as(call, x, x.dtype)) : View(x);
  // Many axes are rolled a few at a time, or the copies would be as many as the elements.
  constexpr int kAxesInPass = 4;
  while (std::popcount(axes) > kAxesInPass) {
    const AxisSet all = axes;
    for (int n = 0; n < kAxesInPass; ++n) axes &= axes - 1;
    const View partly(*call.temporary(x.dtype, shape));
    copy_rolled(call, std::exchange(from, partly), partly, shifts, all ^ axes);
  }
  const Value to = flattens && contiguous_count(result) < 0 ? call.temporary(x.dtype, shape_of(x)) : &result;
  copy_rolled(call, from, flattens ? in_shape(*to) : View(*to), shifts, axes);
  if (to != &result) call.run("cast", {to}, &result);
}

void roll_forward(Call call) { roll(call, *call.input(0), *call.output(), false); }
void roll_backward(Call call) { roll(call, *call.output_grad(), *call.input_grad(0), true); }

constexpr AttrSpec kRepeatedAxis = open_attr(
    "axis", TOPS_ATTR_INT, "The axis whose slices are repeated. Omitted: x is flattened in row-major order.");

}  // namespace

void add_repeats(Catalogue& catalogue) {
  const auto add = [&](Op op) { catalogue.add("building", std::move(op)); };
  add({.name = "repeat",
       .doc = "x with each element repeated in its place: [1, 2] twice gives [1, 1, 2, 2]. For a count for "
              "each element, see repeat_interleave.",
       .inputs = {Slot("x").gradient({.inputs = bit(1), .input_shapes = bit(0)}),
                  Slot("repeats", "An integer scalar, 0 or more.")},
       .outputs = {output()},
       .attrs = {kRepeatedAxis},
       .flags = TOPS_OP_TAKES_COMPLEX,
       .accuracy = "The gradient has the error of `sum`.",
       .infer = entry<infer_repeat>,
       .forward = entry<repeat_forward>,
       .backward = entry<repeat_backward>});
  add({.name = "repeat_interleave",
       .doc = "As repeat, with a count for each element: [1, 2, 3] by [2, 0, 1] gives [1, 1, 3].",
       .inputs = {Slot("x").gradient({.inputs = bit(1), .input_shapes = bit(0)}),
                  Slot("repeats",
                       "Integers, 0 or more: one for each element along the axis, or one for all.")},
       .outputs = {output()},
       .attrs = {kRepeatedAxis},
       .flags = TOPS_OP_DYNAMIC_SHAPE | TOPS_OP_TAKES_COMPLEX,
       .bounds = {0, 2},
       .accuracy = "The gradient's bound is measured at the sum of the magnitudes of the terms.",
       .infer = entry<infer_repeat_interleave>});
  add({.name = "roll",
       .doc = "x with its elements moved along some axes. Those that pass one end return at the other: "
              "[1, 2, 3] by 1 gives [3, 1, 2].",
       .inputs = {Slot("x").gradient({})},
       .outputs = {output()},
       .attrs = {required(open_attr("shift", TOPS_ATTR_INTS,
                                    "How many places the elements move towards the end: one number for each "
                                    "of the axes, or one for all. It may be negative.")),
                 open_attr("axes", TOPS_ATTR_INTS,
                           "The axes to roll. One that is named twice moves by both shifts. Omitted: x is "
                           "rolled as if flattened in row-major order, and keeps its shape.")},
       .flags = TOPS_OP_TAKES_COMPLEX,
       .infer = entry<infer_roll>,
       .forward = entry<roll_forward>,
       .backward = entry<roll_backward>});
}

}  // namespace tops::ops
