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

int64_t bins_between(Call call, const tops_operand& edges) {
  if (edges.rank != 1 || edges.shape[0] < 2)
    fail(TOPS_ERROR_SHAPE, "edges must be a line of 2 or more, but has shape ", shape_of(edges));
  if (call.find_attr("min") != nullptr || call.find_attr("max") != nullptr)
    fail(TOPS_ERROR_ARGUMENT, "edges is given, so min and max must be omitted");
  return edges.shape[0] - 1;
}

tops_dtype type_of_sums(Call call, const tops_operand& weights) {
  if (shape_of(weights) != shape_of(*call.input(0)))
    fail(TOPS_ERROR_SHAPE, "weights has shape ", shape_of(weights), " but x has shape ",
         shape_of(*call.input(0)));
  return is_float(weights.dtype) ? weights.dtype : is_unsigned(weights.dtype) ? TOPS_UINT64 : TOPS_INT64;
}

void infer_histogram(Call call) {
  const int64_t bins =
      call.input(1) != nullptr ? bins_between(call, *call.input(1)) : call.attr("bins").integer;
  if (bins < 1) fail(TOPS_ERROR_ARGUMENT, "bins must be 1 or more, but is ", bins);
  const std::array ends = {call.find_attr("min"), call.find_attr("max")};
  for (const tops_attr* end : ends) {
    if (end != nullptr && !std::isfinite(end->real))
      fail(TOPS_ERROR_ARGUMENT, end->name, " must be finite, but is ", end->real);
  }
  if (ends[0] != nullptr && ends[1] != nullptr && ends[0]->real > ends[1]->real) {
    fail(TOPS_ERROR_ARGUMENT, "min is ", ends[0]->real, ", which is above max, ", ends[1]->real);
  }
  call.set_output(0, call.input(2) != nullptr ? type_of_sums(call, *call.input(2)) : TOPS_INT64, {bins});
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
       .inputs =
           {Slot("x"),
            Slot("edges",
                 "[bins + 1], in rising order, in place of the three attributes. A bin includes its lower "
                 "edge, and the last also its upper one. Elements are compared with them by their true "
                 "values. Only the CPU checks the order.")
                .optional(),
            Slot("weights", "Of x's shape: what each element adds to its bin, in place of 1.").optional()},
       .outputs = {Slot("out", "[bins] int64, or with weights of the type that their sum has.")},
       .attrs = {integer("bins", 100, "The number of bins."),
                 open_attr("min", TOPS_ATTR_FLOAT, "Omitted: the least finite element."),
                 open_attr("max", TOPS_ATTR_FLOAT, "Omitted: the greatest finite element.")},
       .accuracy = "A sum of float weights has the error of `sum`.",
       .infer = entry<infer_histogram>});
}

}  // namespace tops::ops
