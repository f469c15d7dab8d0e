// What both passes of scatter_reduce read from a call.
#pragma once

#include "base/call.h"
#include "layout/axes.h"

namespace tops {

// In the order of the attribute's choices.
enum class ScatterReduction { Sum, Prod, Mean, Max, Min };

inline ScatterReduction scatter_reduction(Call call) {
  return static_cast<ScatterReduction>(call.attr("reduce").integer);
}

inline bool is_extreme(ScatterReduction reduction) { return reduction >= ScatterReduction::Max; }

// Without include_self, writes `value` to the elements of `table` that an index names.
inline void leave_self_out(Call call, const tops_operand* table, const tops_operand* value) {
  if (!call.flag("include_self"))
    call.run("scatter", {table, call.input(1), value}, table, {call.attr("axis")});
}

// The narrower type that can count the terms of an element.
inline tops_dtype term_count_type(Call call) {
  return call.input(1)->shape[axis_of(call)] < INT32_MAX ? TOPS_INT32 : TOPS_INT64;
}

// How many terms each element of the result has. Like the indices, it may broadcast.
inline const tops_operand* term_counts(Call call, tops_dtype dtype) {
  Dims shape = shape_of(*call.input(1));
  shape[axis_of(call)] = call.input(0)->shape[axis_of(call)];
  const tops_operand* counts = call.temporary(dtype, shape);
  const bool includes_self = call.flag("include_self");
  call.run("cast", {includes_self ? constant<1>() : constant<0>()}, counts);
  call.run("scatter_add", {counts, call.input(1), constant<1>()}, counts, {call.attr("axis")});
  if (!includes_self) call.run("maximum", {counts, constant<1>()}, counts);
  return counts;
}

}  // namespace tops
