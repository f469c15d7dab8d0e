// Reads the calls of searchsorted, and of histogram with edges or weights.
#pragma once

#include "backends/common/nested.h"
#include "layout/broadcast.h"

namespace tops {

// Why a kernel leaves a call of searchsorted to the decomposition, or null.
inline const char* unplain_search(Call call) {
  const bool is_plain = call.input(0)->dtype == call.input(1)->dtype && call.input(2) == nullptr;
  return is_plain ? nullptr : "it takes one type, and no sorter";
}

// For each axis of searchsorted's output, how far apart the lines of x are.
inline Dims searched_line_strides(Call call) {
  View lines(*call.input(0));
  const int last = lines.shape.rank() - 1;
  last == 0 ? lines.erase(0) : lines.slice(last, 0, 1);
  return broadcast_strides(*lines.operand(), call.output()->rank);
}

inline const tops_operand* histogram_edges(Call call) { return call.input(1); }
inline const tops_operand* histogram_weights(Call call) { return call.input(2); }

// Writes a histogram, given an int64 for each element of x: `first` plus its bin, or a number just outside
// the bins for an element that is in none.
inline void add_to_bins(Call call, const tops_operand& places, int64_t first) {
  const tops_operand& out = *call.output();
  const tops_operand* weights = histogram_weights(call);
  View sums(*nested_result(call, "cast", {constant<0>()}, out.dtype, {out.shape[0] + first + 1}));
  View terms =
      weights != nullptr ? flattened(call, row_major_as(call, *weights, out.dtype)) : View(*constant<1>());
  call.run("scatter_add", {sums.operand(), flattened(call, places).operand(), terms.operand()},
           sums.operand());
  call.run("cast", {sums.slice(0, first, out.shape[0]).operand()}, &out);
}

inline void histogram_by_edges(Call call) {
  const tops_operand* x = call.input(0);
  const tops_operand* edges = histogram_edges(call);
  const Dims shape = shape_of(*x);
  const tops_operand* places =
      nested_result(call, "searchsorted", {edges, x}, TOPS_INT64, shape, {string_attr("side", "right")});
  // The last bin includes its end.
  View end = slice_of(*edges, 0, edges->shape[0] - 1, 1).erase(0);
  call.run("subtract", {places, nested_result(call, "equal", {x, end.operand()}, TOPS_BOOL, shape)}, places);
  add_to_bins(call, *places, 1);
}

}  // namespace tops
