// Ops that look numbers up among others: searchsorted and isin.
#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/scalars.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

enum SearchSlot { kSorted, kSought, kSorter };

void compare_scalar(Call call, int slot) {
  const tops_operand& own = *call.input(slot);
  const tops_operand& other = *call.input(1 - slot);
  if (is_scalar(own) && !is_scalar(other)) call.set_scalar_type(slot, compared_as(own, other.dtype));
}

void infer_searchsorted(Call call) {
  const tops_operand& x = *call.input(kSorted);
  Dims shape = shape_of(x);
  if (x.rank == 0) fail(TOPS_ERROR_SHAPE, "x has no axis to search along");
  if (const Value sorter = call.input(kSorter)) {
    if (shape_of(*sorter) != shape)
      fail(TOPS_ERROR_SHAPE, "sorter has shape ", shape_of(*sorter), " but x has shape ", shape);
    if (!is_integer(sorter->dtype))
      fail(TOPS_ERROR_TYPE, "sorter must be integers, but is ", dtype_name(sorter->dtype));
  }
  shape.back() = 1;
  if (x.rank == 1) shape = {};
  if (!broadcast_with(shape, shape_of(*call.input(kSought)))) {
    fail(TOPS_ERROR_SHAPE, "x has shape ", shape_of(x), " but values has shape ",
         shape_of(*call.input(kSought)), "; they must broadcast on every axis but the last");
  }
  compare_scalar(call, kSought);
  call.set_output(0, TOPS_INT64, shape);
}

// A value that x's type lacks is cast to one of its two neighbours in that type. It then belongs after all
// the copies of a lower neighbour, and before all those of a higher one.
void search_for_neighbours(Call call, Value x, Value values) {
  const Steps steps(call);
  const Value out = call.output();
  const Value neighbours =
      steps.apply(x->dtype, "cast", {values}, {flag_attr("saturate", !is_float(x->dtype))});
  const Value after = call.temporary(TOPS_INT64, shape_of(*out));
  call.run("searchsorted", {x, neighbours}, after, {string_attr("side", "right")});
  call.run("searchsorted", {x, neighbours}, out);
  // No comparison holds for NaN. Its neighbour is NaN if x's type has one, and else 0.
  const bool is_right = call.attr("side").integer != 0;
  const Value changes_side = steps.apply(TOPS_BOOL, is_right ? "less" : "greater", {values, neighbours});
  call.run("where", {changes_side, is_right ? out : after, is_right ? after : out}, out);
  if (!is_float(values->dtype) || is_float(x->dtype)) return;
  const tops_operand length = scalar_operand(x->shape[x->rank - 1]);
  call.run("where", {steps.apply(TOPS_BOOL, "isnan", {values}), &length, out}, out);
}

// Kernels take one type and no sorter.
void searchsorted_forward(Call call) {
  const Steps steps(call);
  Value x = call.input(kSorted);
  Value values = call.input(kSought);
  if (const Value sorter = call.input(kSorter)) {
    x = steps.apply(x->dtype, "take_along_axis", {x, sorter});
  } else if (x->dtype == values->dtype) {
    fail(TOPS_ERROR_UNSUPPORTED, "it needs a kernel");
  } else if (exact_common(x->dtype, values->dtype) == x->dtype) {
    values = steps.apply(x->dtype, "cast", {values});
  } else if (x->dtype == TOPS_BOOL) {
    x = steps.apply(TOPS_UINT8, "cast", {x});  // a cast to bool gives no neighbour
  } else if (exact_common(x->dtype, values->dtype) == values->dtype && !is_scalar(*values) &&
             element_count(shape_of(*x)) <= element_count(shape_of(*call.output()))) {
    x = steps.apply(values->dtype, "cast", {x});
  } else {
    return search_for_neighbours(call, x, values);
  }
  call.run("searchsorted", {x, values}, call.output(), {call.attr("side")});
}

void infer_isin(Call call) {
  for (const int slot : {0, 1}) compare_scalar(call, slot);
  call.set_output(0, TOPS_BOOL, shape_of(*call.input(0)));
}

// Each element is compared with the least test element that is not below it.
void isin_forward(Call call) {
  const Steps steps(call);
  const Value x = call.input(0);
  const int64_t count = element_count(shape_of(*call.input(1)));
  if (count == 0) return fill(call, *call.output(), call.flag("invert") ? 1 : 0);
  View tests(count == 1 ? *call.input(1) : row_major_as(call, *call.input(1), call.input(1)->dtype));
  tests.shape = count == 1 ? Dims() : Dims{count};
  tests.strides = row_major_strides(tests.shape);
  Value nearest = tests.operand();
  if (count > 1) {
    const Value sorted = steps.apply(nearest->dtype, "sort", {nearest});
    const Value places = call.temporary(TOPS_INT64, shape_of(*x));
    call.run("searchsorted", {View(*sorted).slice(0, 0, count - 1).operand(), x}, places);
    nearest = call.temporary(sorted->dtype, shape_of(*x));
    call.run("take", {sorted, places}, nearest);
  }
  call.run(call.flag("invert") ? "not_equal" : "equal", {x, nearest}, call.output());
}

}  // namespace

void add_searching(Catalogue& catalogue) {
  catalogue.add(
      "sorting",
      {.name = "searchsorted",
       .doc =
           "Where each value would go in the sorted last axis of x. Numbers of any two types are compared "
           "by their true values, in the order of sort: NaN is last, and -0 equals +0. If x is not sorted, "
           "the result is some position from 0 to its length.",
       .inputs = {Slot("x", "[..., length], in rising order."),
                  Slot("values",
                       "Of any shape if x has one axis. Otherwise [..., count], and the leading "
                       "axes broadcast with x's."),
                  Slot("sorter", "For an x that is not sorted: what argsort gives for it.").optional()},
       .outputs = {Slot("out", "int64.")},
       .attrs = {choice("side", "left right",
                        "Whether a value goes before the elements that equal it, or after.")},
       .infer = entry<infer_searchsorted>,
       .forward = entry<searchsorted_forward>});
  catalogue.add(
      "sorting",
      {.name = "isin",
       .doc = "Whether each element of x equals some test element, by the rules of equal. So NaN is "
              "never found.",
       .inputs = {Slot("x"), Slot("test_elements", "Of any shape and type.")},
       .outputs = {Slot("out", "bool, of x's shape.")},
       .attrs = {flag("invert", "Whether the result says that it equals none.")},
       .infer = entry<infer_isin>,
       .forward = entry<isin_forward>});
}

}  // namespace tops::ops
