// Reads the calls of the reductions, the scans, the indexing ops and arange.
#pragma once

#include <bit>
#include <limits>

#include "base/call.h"
#include "layout/axes.h"
#include "layout/broadcast.h"

namespace tops {

// The type in which `x` is added or multiplied to give `result`. Integers that wrap have the same low bits at
// any width and with either sign.
inline tops_dtype accumulator_for(const tops_operand& x, tops_dtype result) {
  if (is_float(result)) return holding_float(x.dtype, result);
  if (is_float(x.dtype)) fail(TOPS_ERROR_UNSUPPORTED, "floats must be cast first");
  return TOPS_UINT64;
}

// A reduction of one operand, in either pass.
struct StatisticCall {
  explicit StatisticCall(Call call) : StatisticCall(call, *call.input(0)) {}

  // On a copy of the call's input.
  StatisticCall(Call call, const tops_operand& input)
      : x(input),
        result(call->pass == TOPS_FORWARD ? *call.output() : *call.output_grad()),
        shape(shape_of(x)),
        axes(reduced_axes(call)),
        parameter(call.find_attr("correction") != nullptr ? call.attr("correction").real : 0) {}

  tops_dtype accumulator() const { return accumulator_for(x, result.dtype); }

  const tops_operand& x;
  const tops_operand& result;  // or its gradient
  Dims shape;
  AxisSet axes;
  double parameter;
};

// Reads a call of argmax or argmin. A reduction walks several axes in the order of their memory, and these
// ops count in row-major order, so the input is made row-major if several axes are reduced.
inline StatisticCall in_index_order(Call call) {
  const tops_operand& x = *call.input(0);
  return {call, std::popcount(reduced_axes(call)) <= 1 ? x : row_major_as(call, x, x.dtype)};
}

// The part of a scan's output that the scan itself writes. With `include_initial`, this fills the element
// before it.
inline View scanned_part(Call call, int axis, double initial) {
  View out(*call.output());
  if (!call.flag("include_initial")) return out;
  const tops_operand value = scalar_operand(initial);
  call.run("cast", {&value}, View(out).slice(axis, 0, 1).operand());
  return out.slice(axis, 1, out.shape[axis] - 1);
}

// Whether argsort or topk puts the greatest first.
inline bool sorts_descending(Call call) {
  return call.flag(call.find_attr("largest") != nullptr ? "largest" : "descending");
}

// Completes topk, once its indices have been written.
inline void take_top_values(Call call) {
  call.run("take_along_axis", {call.input(0), call.output(1)}, call.output(0), {call.attr("axis")});
}

// The indices as a tensor of int64, in which one that is out of range stays so.
inline const tops_operand& wide_indices(Call call, const tops_operand& indices) {
  if (indices.dtype == TOPS_INT64 && !is_scalar(indices)) return indices;
  const tops_operand* wide = call.temporary(TOPS_INT64, shape_of(indices));
  call.run("cast", {&indices}, wide, {flag_attr("saturate")});
  return *wide;
}

// The shape of all the updates of a scatter: that of its output, except along the axis, where it has one for
// each index.
inline Dims scattered_shape(Call call) {
  Dims shape = shape_of(*call.input(0));
  shape[axis_of(call)] = 1;
  for (const int slot : {1, 2}) broadcast_with(shape, shape_of(*call.input(slot)));
  return shape;
}

// A scatter starts from a copy of x, unless its output is x.
inline void copy_unless_in_place(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_operand& out = *call.output();
  const bool is_x = x.data == out.data && x.byte_offset == out.byte_offset;
  if (!is_x || x.dtype == TOPS_BOOL) call.run("cast", {&x}, &out);
}

// One end of a histogram's range: "min" or "max". The result is valid as long as the call is.
inline tops_operand histogram_bound(Call call, const char* end) {
  if (const tops_attr* given = call.find_attr(end)) return scalar_operand(given->real);
  const tops_operand* x = call.input(0);
  if (is_float(x->dtype)) {
    const double neutral = std::numeric_limits<double>::infinity() * (std::strcmp(end, "min") == 0 ? 1 : -1);
    x = call.temporary(x->dtype, shape_of(*x));
    call.run("nan_to_num", {call.input(0)}, x,
             {float_attr("nan", neutral), float_attr("posinf", neutral), float_attr("neginf", neutral)});
  }
  const tops_operand* found = call.temporary(x->dtype, {});
  call.run(end, {x}, found);
  return *found;
}

// Has `write` fill a row-major tensor, which is `out` or is then copied to it.
template <class Write> void write_row_major(Call call, const tops_operand& out, Write write) {
  if (contiguous_count(out) >= 0) return write(out);
  const tops_operand* contiguous = call.temporary(out.dtype, shape_of(out));
  write(*contiguous);
  call.run("cast", {contiguous}, &out);
}

// The start and the step of arange, which inference has made both int64 or both float64.
struct Range {
  explicit Range(Call call) : type(call.input(0)->dtype) {
    static constexpr int64_t kZero = 0;
    static constexpr int64_t kOne = 1;
    start = call.input(1) != nullptr ? *call.input(0) : scalar_operand(kZero);
    step = call.input(2) != nullptr ? *call.input(2) : scalar_operand(kOne);
  }

  tops_dtype type;
  tops_operand start;
  tops_operand step;
};

}  // namespace tops
