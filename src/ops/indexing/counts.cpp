// Ops that count: nonzero and histogram.
#include <cmath>
#include <utility>

#include "ops/common.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

void infer_nonzero(Call call) {
  if (call.input(0)->rank == 0) fail(TOPS_ERROR_SHAPE, "x has no axis to give indices along");
  call.set_output(0, TOPS_INT64, {call.input(0)->rank, -1});
}

void infer_histogram(Call call) {
  const int64_t bins = call.attr("bins").integer;
  if (bins < 1) fail(TOPS_ERROR_ARGUMENT, "bins must be 1 or more, but is ", bins);
  const std::array ends = {call.find_attr("min"), call.find_attr("max")};
  for (const tops_attr* end : ends) {
    if (end != nullptr && !std::isfinite(end->real))
      fail(TOPS_ERROR_ARGUMENT, end->name, " must be finite, but is ", end->real);
  }
  if (ends[0] != nullptr && ends[1] != nullptr && ends[0]->real > ends[1]->real) {
    fail(TOPS_ERROR_ARGUMENT, "min is ", ends[0]->real, ", which is above max, ", ends[1]->real);
  }
  call.set_output(0, TOPS_INT64, {bins});
}

}  // namespace

void add_counts(Catalogue& catalogue) {
  const auto add = [&](Op op) { catalogue.add("indexing", std::move(op)); };
  add({.name = "nonzero",
       .doc = "The indices of the nonzero elements of x, in row-major order.",
       .inputs = {Slot("x")},
       .outputs = {Slot("out", "[rank of x, count] int64: a row of indices for each axis.")},
       .flags = TOPS_OP_DYNAMIC_SHAPE,
       .infer = entry<infer_nonzero>});
  add({.name = "histogram",
       .doc = "Counts the elements in each of several equal bins from min to max. An element's bin is "
              "floor((x - min) * bins / (max - min)) in float64, and the last includes max. NaN is not "
              "counted. If min equals max, the range is given a width of 1.",
       .inputs = {Slot("x")},
       .outputs = {Slot("out", "[bins] int64.")},
       .attrs = {integer("bins", 100, "The number of bins."),
                 open_attr("min", TOPS_ATTR_FLOAT, "Omitted: the least finite element."),
                 open_attr("max", TOPS_ATTR_FLOAT, "Omitted: the greatest finite element.")},
       .infer = entry<infer_histogram>});
}

}  // namespace tops::ops
