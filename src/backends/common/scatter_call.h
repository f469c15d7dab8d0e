// The forward pass of scatter_reduce. Sums and means are made of scatter_add, and a backend supplies the
// rest:
//
//   static void combine(Call, ScatterReduction)           products, maxima and minima
//   static bool may_have_overflowed(Call, const tops_operand& sums)
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "backends/common/general_calls.h"
#include "backends/common/nested.h"
#include "ops/indexing/geometry/scatter.h"

namespace tops {

// Fills `table`, which is the output or a temporary like it, with what each element's reduction starts from.
inline void start_scatter(Call call, const tops_operand& table) {
  &table == call.output() ? copy_unless_in_place(call) : call.run("cast", {call.input(0)}, &table);
  if (call.flag("include_self")) return;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double lowest = call.output()->dtype == TOPS_BOOL ? 0 : -kInfinity;
  const std::array<double, 5> identities = {0, 1, 0, lowest, kInfinity};
  const tops_operand identity = scalar_operand(identities.at(call.attr("reduce").integer));
  leave_self_out(call, &table, nested_result(call, "cast", {&identity}, table.dtype, {}));
}

template <class Backend> void scatter_mean(Call call) {
  const tops_operand& out = *call.output();
  const Dims shape = shape_of(out);
  const bool is_real = is_float(out.dtype);
  const tops_dtype type = is_real                  ? compute_float(out.dtype)
                          : is_unsigned(out.dtype) ? TOPS_UINT64
                                                   : TOPS_INT64;
  const tops_operand* values = call.input(2);
  if (values->dtype != type || is_scalar(*values)) values = &row_major_as(call, *values, type);
  const tops_operand* counts = term_counts(call, is_real ? term_count_type(call) : type);
  const tops_operand* sums = call.temporary(type, shape);
  start_scatter(call, *sums);
  call.run("scatter_add", {sums, call.input(1), values}, sums, {call.attr("axis")});
  const tops_operand* means = type == out.dtype ? &out : sums;
  if (is_real && Backend::may_have_overflowed(call, *sums)) {
    // Terms that are scaled down by more than their number cannot overflow.
    const auto most = static_cast<uint64_t>(call.input(1)->shape[axis_of(call)]);
    const double power = std::ldexp(1.0, -static_cast<int>(std::bit_width(most)) - 1);
    const tops_operand scale = scalar_operand(power);
    const tops_operand* scaled = call.temporary(type, shape);
    start_scatter(call, *scaled);
    call.run("multiply", {scaled, &scale}, scaled);
    values = nested_result(call, "multiply", {values, &scale}, type, shape_of(*values));
    call.run("scatter_add", {scaled, call.input(1), values}, scaled, {call.attr("axis")});
    const tops_operand* is_finite = nested_result(call, "isfinite", {sums}, TOPS_BOOL, shape);
    for (const tops_operand* each : {sums, scaled}) call.run("divide", {each, counts}, each);
    call.run("divide", {scaled, &scale}, scaled);
    call.run("where", {is_finite, sums, scaled}, means);
  } else {
    call.run(is_real ? "divide" : "floor_divide", {sums, counts}, means);
  }
  if (means != &out) call.run("cast", {means}, &out);
}

template <class Backend> void scatter_reduce(Call call) {
  const ScatterReduction reduction = scatter_reduction(call);
  if (reduction == ScatterReduction::Mean) return scatter_mean<Backend>(call);
  if (reduction != ScatterReduction::Sum) return Backend::combine(call, reduction);
  const bool includes_self = call.flag("include_self");
  if (!includes_self) start_scatter(call, *call.output());
  call.run("scatter_add", {includes_self ? call.input(0) : call.output(), call.input(1), call.input(2)},
           call.output(), {call.attr("axis")});
}

}  // namespace tops
