// unique. Its elements, or its slices along an axis, are the rows of a matrix. In sorted order equal rows
// form runs, and every output follows from where those start. A backend supplies:
//
//   static const tops_operand* order_rows(Call, View rows)    a stable argsort of the rows
//   static int64_t read(Call, const tops_operand& number)
#pragma once

#include "backends/common/nested.h"

namespace tops {

// The outputs of a call, for `count` distinct rows. A kernel fills those of the last three members that are
// not null, in sorted order, and then calls `finish`.
class UniqueResults {
 public:
  enum Slot { kValues, kFirst, kInverse, kCounts };

  // Whether the results go in the order in which the values first occur, which takes a further step.
  static bool reorders(Call call) { return !call.flag("sorted") && !call.flag("consecutive"); }
  static bool needs_positions(Call call) {
    return reorders(call) || call.output(kFirst) != nullptr || call.output(kInverse) != nullptr;
  }

  // A kernel that `gives_values` writes them itself, unless `values` is null. Otherwise they are taken from
  // x.
  UniqueResults(Call call, int64_t count, bool gives_values) : call_(call) {
    const bool has_axis = call.find_attr("axis") != nullptr;
    const Dims all = shape_of(*call.input(0));
    Dims shape = has_axis ? all : Dims{0};
    axis_ = has_axis ? axis_of(call) : 0;
    shape[axis_] = count;
    const tops_operand* out = call.allocate_output(kValues, shape);
    const auto destination = [&](int slot, const Dims& own) -> const tops_operand* {
      if (call.output(slot) == nullptr) return nullptr;
      const tops_operand* result = call.allocate_output(slot, own);
      return reorders(call) ? call.temporary(TOPS_INT64, own) : result;
    };
    values = gives_values && !reorders(call) ? out : nullptr;
    first = destination(kFirst, {count});
    inverse = destination(kInverse, has_axis ? Dims{all[axis_]} : all);
    counts = destination(kCounts, {count});
    if (first == nullptr && values == nullptr) first = call.temporary(TOPS_INT64, {count});
  }

  // `x` is the input, flattened if there is no axis.
  void finish(const tops_operand& x) const {
    const tops_operand* sources = first;
    if (reorders(call_)) {
      const Dims shape = shape_of(*first);
      const tops_operand* order = nested_result(call_, "argsort", {first}, TOPS_INT64, shape);
      sources = call_.output(kFirst) != nullptr ? call_.output(kFirst) : call_.temporary(TOPS_INT64, shape);
      call_.run("take", {first, order}, sources);
      if (counts != nullptr) call_.run("take", {counts, order}, call_.output(kCounts));
      if (inverse != nullptr) {
        call_.run("take", {nested_result(call_, "argsort", {order}, TOPS_INT64, shape), inverse},
                  call_.output(kInverse));
      }
    }
    if (values == nullptr) call_.run("take", {&x, sources}, call_.output(kValues), {axis_attr(axis_)});
  }

  const tops_operand* values;
  const tops_operand* first;
  const tops_operand* inverse;
  const tops_operand* counts;

 private:
  Call call_;
  int axis_;
};

// A bool for each element of a line, or each row of a matrix: whether it differs from the one before.
inline const tops_operand* run_starts(Call call, const tops_operand& sorted) {
  const int64_t count = sorted.shape[0];
  const tops_operand* starts = call.temporary(TOPS_BOOL, {count});
  call.run("cast", {constant<1>()}, slice_of(*starts, 0, 0, 1).operand());
  View rest = slice_of(*starts, 0, 1, count - 1);
  View earlier = slice_of(sorted, 0, 0, count - 1);
  View later = slice_of(sorted, 0, 1, count - 1);
  const tops_operand* differs =
      later.shape.rank() == 1 ? rest.operand() : call.temporary(TOPS_BOOL, later.shape);
  call.run("not_equal", {earlier.operand(), later.operand()}, differs);
  if (call.flag("equal_nan") && is_float(later.operand()->dtype)) {
    const tops_operand* nans = nested_result(call, "isnan", {&sorted}, TOPS_BOOL, shape_of(sorted));
    const tops_operand* both = nested_result(
        call, "logical_and",
        {slice_of(*nans, 0, 0, count - 1).operand(), slice_of(*nans, 0, 1, count - 1).operand()}, TOPS_BOOL,
        later.shape);
    call.run("logical_xor", {differs, both}, differs);
  }
  if (later.shape.rank() > 1)
    call.run("any", {differs}, rest.operand(), {integer_attr("axes", TOPS_ATTR_INT, 1)});
  return starts;
}

// Rows with no elements are all equal.
inline void unique_of_nothing(Call call, const tops_operand& x, int64_t rows) {
  const UniqueResults results(call, std::min<int64_t>(rows, 1), false);
  const tops_operand count = scalar_operand(rows);
  for (const tops_operand* each : {results.first, results.inverse, results.counts}) {
    if (each != nullptr) call.run("cast", {each == results.counts ? &count : constant<0>()}, each);
  }
  results.finish(x);
}

template <class Backend> void unique_rows(Call call) {
  const bool has_axis = call.find_attr("axis") != nullptr;
  const int axis = has_axis ? axis_of(call) : 0;
  View x = has_axis ? View(*call.input(0)) : flattened(call, *call.input(0));
  const int64_t length = x.shape[axis];
  if (element_count(x.shape) == 0) return unique_of_nothing(call, *x.operand(), length);
  View rows = in_shape(call, *with_axes_last(*x.operand(), ~(AxisSet{1} << axis)).operand(),
                       {length, element_count(x.shape) / length});
  const tops_operand* order = call.flag("consecutive") ? nullptr : Backend::order_rows(call, rows);
  if (order != nullptr)
    rows = View(*nested_result(call, "take", {rows.operand(), order}, x.operand()->dtype, rows.shape,
                               {axis_attr(0)}));
  if (rows.shape[1] == 1) rows.erase(1);

  // The runs are numbered from 1, so run n + 1 starts where the numbers first pass n.
  const tops_operand* numbers =
      nested_result(call, "cumulative_sum", {run_starts(call, *rows.operand())}, TOPS_INT64, {length});
  const int64_t count = Backend::read(call, *slice_of(*numbers, 0, length - 1, 1).operand());
  const int64_t bound_count = count + 1;
  const tops_operand stop = scalar_operand(bound_count);
  const tops_operand* bounds = nested_result(
      call, "searchsorted", {numbers, nested_result(call, "arange", {&stop}, TOPS_INT64, {bound_count})},
      TOPS_INT64, {bound_count}, {string_attr("side", "right")});
  View starts = slice_of(*bounds, 0, 0, count);

  const UniqueResults results(call, count, false);
  order != nullptr ? call.run("take", {order, starts.operand()}, results.first)
                   : call.run("cast", {starts.operand()}, results.first);
  if (results.counts != nullptr)
    call.run("subtract", {slice_of(*bounds, 0, 1, count).operand(), starts.operand()}, results.counts);
  if (results.inverse != nullptr) {
    View inverse = flattened(call, *results.inverse);
    call.run("subtract", {numbers, constant<1>()}, order != nullptr ? numbers : inverse.operand());
    if (order != nullptr) call.run("scatter", {inverse.operand(), order, numbers}, inverse.operand());
  }
  results.finish(*x.operand());
}

}  // namespace tops
