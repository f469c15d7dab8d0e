// distance, cdist, knn and radius_search.
#include <cmath>

#include "layout/axes.h"
#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/formulas.h"
#include "ops/scalars.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

using formula::MetricId;

constexpr double kDefaultP = 2;
constexpr double kDefaultEps = 1e-5;
constexpr ErrorBounds kBounds = {80, 80};
constexpr const char* kAccuracy =
    "That is a relative error under 1e-5 in float32. For dot and for gradients the bound is measured at the "
    "sum of the magnitudes of the terms, and for the cosines and jaccard at 1. For minkowski it holds for p "
    "from 1/4 to 16, and for infinity.";

std::vector<AttrSpec> with_metric(std::vector<AttrSpec> before, const std::vector<AttrSpec>& after) {
  before.insert(
      before.end(),
      {choice("metric", TOPS_METRIC_NAMES,
              "jaccard is 1 - sum(min) / sum(max); hamming is the fraction of elements that differ; "
              "bit_hamming is the number of bits that do; mismatches is the number of elements that differ "
              "by more than eps. For dot and cosine_similarity, larger is better.",
              "euclidean"),
       real("p", kDefaultP, "minkowski's power: from 1/1024 to 65536, or infinite."),
       tolerance("eps", kDefaultEps,
                 "For the metric mismatches: the largest difference that does not count."),
       open_attr("dtype", TOPS_ATTR_DTYPE,
                 "The result's float type. Omitted: float64 if an input is 64-bit or "
                 "a 32-bit integer, else float32.")});
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

MetricId metric_of(Call call) { return static_cast<MetricId>(call.attr("metric").integer); }

// Checks the metric's attributes against the inputs' types, and gives the result's.
tops_dtype result_type(Call call, tops_dtype x, tops_dtype y) {
  check_non_negative(call.attr("eps"));
  const double p = call.attr("p").real;
  if (!(p > 0)) fail(TOPS_ERROR_ARGUMENT, "p must be above 0, but is ", p);
  check_power(call.attr("p"));
  // In other libraries p = 1 alone asks for Manhattan distances, so ignoring it would give a wrong answer.
  if (p != kDefaultP && metric_of(call) != MetricId::Minkowski) {
    fail(TOPS_ERROR_ARGUMENT, "p is given, but metric is ", call.attr("metric").string, ", not minkowski");
  }
  if (call.attr("eps").real != kDefaultEps && metric_of(call) != MetricId::Mismatches) {
    fail(TOPS_ERROR_ARGUMENT, "eps is given, but metric is ", call.attr("metric").string, ", not mismatches");
  }
  if (metric_of(call) == MetricId::BitHamming && (x != y || !is_integer(x))) {
    fail(TOPS_ERROR_TYPE, "bit_hamming takes two operands of one integer type, but they are ", dtype_name(x),
         " and ", dtype_name(y));
  }
  const tops_dtype dtype = dtype_attr_or(call, holding_float(x, y));
  if (!is_float(dtype)) fail(TOPS_ERROR_TYPE, "dtype must be a float type, but is ", dtype_name(dtype));
  return dtype;
}

Dims paired_shape(Call call) {
  Dims shape = shape_of(*call.input(0));
  broadcast_or_fail(shape, "x", *call.input(1), "y");
  return shape;
}

// The type of one operand of `distance`. The counting metrics compare a scalar, and the others compute with
// it.
tops_dtype operand_type(Call call, int slot) {
  const tops_operand& x = *call.input(slot);
  const tops_operand& other = *call.input(1 - slot);
  if (!is_scalar(x) || is_scalar(other)) return x.dtype;
  const bool compares = metric_of(call) == MetricId::Hamming || metric_of(call) == MetricId::Mismatches;
  const tops_dtype dtype = compares ? compared_as(x, other.dtype) : measured_as(x, other.dtype);
  call.set_scalar_type(slot, dtype);
  return dtype;
}

void infer_distance(Call call) {
  const Dims shape = paired_shape(call);
  const AxisSet axes = resolve_axes(call.find_attr("axes"), shape);
  const tops_dtype dtype = result_type(call, operand_type(call, 0), operand_type(call, 1));
  call.set_output(0, dtype, reduced_shape(shape, axes, call.flag("keepdims")));
  call.set_broadcast(0, shape);
  call.set_broadcast(1, shape);
}

// Kernels subtract in a float type, which cannot tell all 64-bit integers apart. The comparisons can.
void count_by_comparing(Call call) {
  const MetricId metric = metric_of(call);
  if (metric != MetricId::Hamming && metric != MetricId::Mismatches)
    fail(TOPS_ERROR_UNSUPPORTED, "it needs a kernel");
  const Dims shape = paired_shape(call);
  const AxisSet axes = resolve_axes(call.find_attr("axes"), shape);
  const tops_operand* same = call.temporary(TOPS_BOOL, shape);
  const double eps = metric == MetricId::Hamming ? 0 : call.attr("eps").real;
  call.run("isclose", {call.input(0), call.input(1)}, same, {float_attr("rtol", 0), float_attr("atol", eps)});
  call.run("logical_not", {same}, same);
  const tops_operand* counts = call.temporary(TOPS_FLOAT64, shape_of(*call.output()));
  call.run("sum", {same}, counts,
           {list_attr("axes", list_of(axes)), call.attr("keepdims"), dtype_attr(TOPS_FLOAT64)});
  if (metric == MetricId::Hamming) {
    const auto length = static_cast<double>(std::max<int64_t>(element_count(pick(shape, axes)), 1));
    const tops_operand divisor = scalar_operand(length);
    call.run("divide", {counts, &divisor}, counts);
  }
  call.run("cast", {counts}, call.output());
}

// An operand seen as a list of slices.
struct Slices {
  const char* name;
  Dims shape;
  Dims slice;
  Dims list;
  AxisSet batch_axes;
};

Slices slices_of(const tops_operand& x, const char* name, const tops_attr* list,
                 const tops_attr* batch_list = nullptr) {
  const Dims shape = shape_of(x);
  if (list == nullptr && x.rank == 0) fail(TOPS_ERROR_SHAPE, name, " has no axis to take slices along");
  const AxisSet axes = list != nullptr ? resolve_axes(list, shape) : AxisSet{1} << (x.rank - 1);
  const AxisSet batch = batch_list != nullptr ? resolve_axes(batch_list, shape) : 0;
  if ((batch & axes) != 0) {
    fail(TOPS_ERROR_ARGUMENT, "batch_axes has axis ", list_of(batch & axes)[0], " of ", name,
         ", but its slices span that (shape ", shape, ")");
  }
  return {name, shape, pick(shape, axes), pick(shape, ~(axes | batch)), batch};
}

void check_match(const Slices& x, const Slices& y) {
  if (x.slice == y.slice) return;
  const bool flat = x.slice.rank() == 1;
  fail(TOPS_ERROR_SHAPE, x.name, " has slices of ", flat ? concat(x.slice[0]) : concat(x.slice),
       " elements (shape ", x.shape, ") but ", y.name, " has slices of ",
       flat ? concat(y.slice[0]) : concat(y.slice), " (shape ", y.shape, ")");
}

Slices rows_of(const tops_operand& x, const char* name) {
  if (x.rank != 2)
    fail(TOPS_ERROR_SHAPE, name, " must have two axes, rows and their elements, but has shape ", shape_of(x));
  return slices_of(x, name, nullptr);
}

void infer_cdist(Call call) {
  const Slices x = slices_of(*call.input(0), "x", call.find_attr("axes"), call.find_attr("batch_axes"));
  const Slices y = slices_of(*call.input(1), "y", call.find_attr("axes"), call.find_attr("batch_axes"));
  check_match(x, y);
  Dims shape = pick(x.shape, x.batch_axes);
  if (!broadcast_with(shape, pick(y.shape, y.batch_axes))) {
    fail(TOPS_ERROR_SHAPE, "x has a batch of ", shape, " (shape ", x.shape, ") but y has one of ",
         pick(y.shape, y.batch_axes), " (shape ", y.shape, ")");
  }
  if (shape.rank() + 2 > kMaxRank)
    fail(TOPS_ERROR_SHAPE, "the result would have more than ", kMaxRank, " axes");
  for (int slot = 0; slot < 2 && shape.rank() > 0; ++slot) {
    const Slices& own = slot == 0 ? x : y;
    Dims whole = own.shape;
    for (int n = 0; n < shape.rank(); ++n) whole[list_of(own.batch_axes)[n]] = shape[n];
    element_count(whole);
    call.set_broadcast(slot, whole);
  }
  for (const Slices* own : {&x, &y}) shape.push_back(element_count(own->list));
  call.set_output(0, result_type(call, call.input(0)->dtype, call.input(1)->dtype), shape);
}

void infer_knn(Call call) {
  const Slices queries = slices_of(*call.input(0), "queries", nullptr);
  const Slices base = rows_of(*call.input(1), "base");
  check_match(queries, base);
  const int64_t rows = base.list[0];
  const bool exclude_self = call.flag("exclude_self");
  if (exclude_self && element_count(queries.list) != rows) {
    fail(TOPS_ERROR_SHAPE, "exclude_self needs one query for each row of base, but there are ",
         element_count(queries.list), " queries and ", rows, " rows");
  }
  const int64_t k = call.attr("k").integer;
  const int64_t candidates = exclude_self ? std::max<int64_t>(rows - 1, 0) : rows;
  if (k < 0 || k > candidates) {
    fail(TOPS_ERROR_ARGUMENT, "k must be from 0 to ", candidates, ", the number of ",
         exclude_self ? "other " : "", "rows in base, but is ", k);
  }
  Dims shape = queries.list;
  shape.push_back(rows);
  if (const tops_operand* mask = call.input(2)) {
    if (mask->dtype != TOPS_BOOL)
      fail(TOPS_ERROR_TYPE, "mask must be bool, but is ", dtype_name(mask->dtype));
    require_broadcast(*mask, "mask", shape, "the matrix of queries by rows");
  }
  shape.back() = k;
  call.set_output(0, result_type(call, call.input(0)->dtype, call.input(1)->dtype), shape);
  call.set_output(1, TOPS_INT64, shape);
}

void infer_radius_search(Call call) {
  const tops_operand& queries = *call.input(0);
  const tops_operand& base = call.input(1) != nullptr ? *call.input(1) : queries;
  const Slices query_rows = rows_of(queries, "queries");
  check_match(query_rows, rows_of(base, "base"));
  if (std::isnan(call.attr("radius").real)) fail(TOPS_ERROR_ARGUMENT, "radius is NaN");
  call.set_output(0, TOPS_INT64, {-1});
  call.set_output(1, TOPS_INT64, {-1});
  call.set_output(2, result_type(call, queries.dtype, base.dtype), {-1});
}

constexpr uint64_t kBothInputs = bit(0) | bit(1);

Op distance() {
  const Needs needs{.inputs = kBothInputs};
  return {
      .name = "distance",
      .doc = "A metric between matching slices of x and y, which broadcast.",
      .inputs = {Slot("x").gradient(needs), Slot("y").gradient(needs)},
      .outputs = {output()},
      .attrs = with_metric({}, {kAllAxes, kKeepdims}),
      .infer = entry<infer_distance>,
      .forward = entry<count_by_comparing>,
  };
}

Op cdist() {
  const Needs needs{.inputs = kBothInputs};
  return {
      .name = "cdist",
      .doc = "A metric between every slice of x and every slice of y.",
      .inputs = {Slot("x").gradient(needs), Slot("y").gradient(needs)},
      .outputs = {output("[batch..., slices of x, slices of y], each in row-major order.")},
      .attrs = with_metric(
          {},
          {open_attr("axes", TOPS_ATTR_INTS, "The axes that a slice spans. Omitted: the last."),
           open_attr(
               "batch_axes", TOPS_ATTR_INTS,
               "Axes along which x and y go together, so that a slice meets only those at its own position. "
               "They broadcast, and come first in the result, in their order in x. Omitted: none.")}),
      .infer = entry<infer_cdist>,
  };
}

Op knn() {
  const Needs needs{.inputs = kBothInputs, .input_shapes = bit(2), .outputs = bit(1)};
  return {
      .name = "knn",
      .doc =
          "The k rows of base that are best for each query, best first. It is exact and never stores the "
          "whole matrix of distances. The lowest index wins a tie, and NaN ranks last.",
      .inputs = {Slot("queries", "[..., width]").gradient(needs),
                 Slot("base", "[rows, width]").gradient(needs),
                 Slot("mask",
                      "bool, and broadcasts to [..., rows]: whether a query may find a row. A list of fewer "
                      "than k is filled up with the index -1 and an infinite value, which is negative where "
                      "larger is better. Omitted: all true.")
                     .optional()},
      .outputs = {Slot("distances", "[..., k], the values that cdist gives.").differentiable(),
                  Slot("indices", "[..., k] int64, rows of base.")},
      .attrs = with_metric({required(open_attr("k", TOPS_ATTR_INT, "The number of neighbours."))},
                           {flag("exclude_self", "Whether query i skips row i of base.")}),
      .infer = entry<infer_knn>,
  };
}

Op radius_search() {
  const Needs needs{.inputs = kBothInputs, .outputs = bit(0) | bit(1), .output_grad = 2};
  return {
      .name = "radius_search",
      .doc =
          "Every pair at or within a radius (at or above it where larger is better), sorted by i and then j. "
          "It never stores the whole matrix of distances.",
      .inputs = {Slot("queries", "[queries, width]").gradient(needs),
                 Slot("base",
                      "[rows, width]. Omitted: the queries are compared with each other, as pairs i < j.")
                     .optional()
                     .gradient(needs)},
      .outputs = {Slot("i", "[pairs] int64, rows of queries."), Slot("j", "[pairs] int64, rows of base."),
                  Slot("values", "[pairs], the values that cdist gives.").differentiable()},
      .attrs = with_metric({required(open_attr("radius", TOPS_ATTR_FLOAT, "The bound on the metric."))}, {}),
      .flags = TOPS_OP_DYNAMIC_SHAPE,
      .infer = entry<infer_radius_search>,
  };
}

}  // namespace

void add_distances(Catalogue& catalogue) {
  for (const auto declare : {distance, cdist, knn, radius_search}) {
    Op op = declare();
    op.bounds = kBounds;
    op.accuracy = concat(kAccuracy);
    catalogue.add("distance", std::move(op));
  }
}

}  // namespace tops::ops
