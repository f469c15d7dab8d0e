// What the backends share of repeat_interleave: the check of its counts, and its gradient.
#pragma once

#include "backends/common/general_calls.h"
#include "backends/common/nested.h"
#include "ops/indexing/geometry/repeat.h"

namespace tops {

inline void check_repeats(int64_t count) {
  if (count < 0) fail(TOPS_ERROR_ARGUMENT, "repeats must be 0 or more, but one is ", count);
}

// A count for each element along the axis, as a row-major line of int64.
inline const tops_operand& repeat_counts(Call call, const RepeatedAxis& repeated) {
  const tops_operand& given = wide_indices(call, *call.input(1));
  const int64_t length = repeated.shape[repeated.axis];
  if (given.rank == 1 && contiguous_count(given) == length) return given;
  return *nested_result(call, "cast", {&given}, TOPS_INT64, {length});
}

// Writes the index in x of each element of the result. In a backward pass the counts are unchecked, and
// `sources` has the gradient's length. An element past the counts' sum gets an index that is out of range.
using FindSources = void (*)(Call, const tops_operand& counts, const tops_operand& sources);

// The sources, with an axis of one element for each of x's others.
[[gnu::noinline]] inline View repeat_sources(Call call, const RepeatedAxis& repeated,
                                             const tops_operand& counts, int64_t total, FindSources find) {
  View view(*call.temporary(TOPS_INT64, {total}));
  find(call, counts, *view.operand());
  for (int other = 0; other < repeated.shape.rank(); ++other) {
    if (other != repeated.axis) view.insert(other);
  }
  return view;
}

template <FindSources Find> void repeat_interleave_backward(Call call) {
  const RepeatedAxis problem(call);
  const tops_operand& to = *call.input_grad(0);
  const tops_dtype dtype = promote(call.output_grad()->dtype, to.dtype);
  const tops_operand& g = row_major_as(call, *call.output_grad(), dtype);
  View sources = repeat_sources(call, problem, repeat_counts(call, problem), g.shape[problem.axis], Find);
  View sums(*nested_result(call, "cast", {constant<0>()}, dtype, problem.shape));
  for (int part = 0; part < (is_complex(dtype) ? 2 : 1); ++part) {
    std::array views = {sums, View(g)};
    for (View& view : views) {
      if (is_complex(dtype)) view.part(part);
    }
    call.run("scatter_add", {views[0].operand(), sources.operand(), views[1].operand()}, views[0].operand(),
             {axis_attr(problem.axis)});
  }
  call.run("cast", {in_shape(call, *sums.operand(), shape_of(to)).operand()}, &to);
}

}  // namespace tops
