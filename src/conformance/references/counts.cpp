// Ops that count: nonzero and histogram.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"
#include "conformance/references/ordering.h"

namespace tops::conformance {
namespace {

Exacts nonzero(const Problem& problem) {
  const Array& x = problem.inputs[0];
  if (x.shape.empty()) throw Refusal{"x has no axis"};
  Exact out{TOPS_INT64, {std::ssize(x.shape), std::ssize(x.values) - std::ranges::count(x.values, 0)}};
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    for (int64_t n = 0; n < std::ssize(x.values); ++n) {
      if (x.values[n] != 0) out.values.push_back(static_cast<Real>(unravel(x.shape, n)[axis]));
    }
  }
  return {out};
}

// An element's bin is the last whose lower edge it reaches. One that is in none gets -1.
Indices equal_bins(const Problem& problem) {
  Real low = kInf;
  Real high = -kInf;
  for (const Real x : problem.inputs[0].values) {
    if (!std::isfinite(x)) continue;
    low = std::min(low, x);
    high = std::max(high, x);
  }
  low = problem.attr("min") != nullptr ? problem.real("min", 0) : low;
  high = problem.attr("max") != nullptr ? problem.real("max", 0) : high;
  // Beside a large number, a half would be lost.
  const Real origin = low == high ? low : 0;
  if (low == high) std::tie(low, high) = std::pair(-0.5L, 0.5L);
  const int64_t bins = problem.integer("bins", 100);
  Indices found;
  for (const Real element : problem.inputs[0].values) {
    const Real x = element - origin;
    int64_t bin = bins - 1;
    while (bin > 0 && (x - low) * bins < (high - low) * bin) --bin;
    found.push_back(x >= low && x <= high ? bin : -1);
  }
  return found;
}

Indices bins_between_edges(const Problem& problem) {
  const Reals& edges = problem.inputs[1].values;
  if (std::ranges::adjacent_find(edges, [](Real a, Real b) { return !(a <= b); }) != edges.end())
    throw Refusal{"the edges do not rise"};
  Indices found;
  for (const Real x : compared_values(problem.inputs[0], problem.inputs[1])) {
    int64_t bin = std::ssize(edges) - 2;
    while (bin >= 0 && !(x >= edges[bin])) --bin;
    found.push_back(x <= edges.back() ? bin : -1);
  }
  return found;
}

Exacts histogram(const Problem& problem) {
  const Array& edges = problem.input(1);
  const Array& weights = problem.input(2);
  const Indices found = edges ? bins_between_edges(problem) : equal_bins(problem);
  const Shape shape = {edges ? edges.shape[0] - 1 : problem.integer("bins", 100)};
  std::vector<Sum> sums(shape[0]);
  std::vector<Bits> wrapped(shape[0]);
  for (size_t n = 0; n < found.size(); ++n) {
    if (found[n] < 0) continue;
    const Real weight = weights ? weights.values[n] : 1;
    is_float(weights.dtype) ? sums[found[n]].add(weight) : void(wrapped[found[n]] += twos_complement(weight));
  }
  const tops_dtype whole = is_unsigned(weights.dtype) ? TOPS_UINT64 : TOPS_INT64;
  if (!is_float(weights.dtype)) return {{whole, shape, from_bits(whole, shape, wrapped).values}};
  Exact out = totals(weights.dtype, shape, sums);
  out.summed = true;
  return {out};
}

void add_weighing_problems(Plan& plan) {
  const auto make = [](tops_dtype type, const Shape& shape, bool has_edges, bool has_weights) {
    return [=](Random& random) {
      Problem problem = {
          .inputs = {
              random.array(type, shape, has_edges && random.below(2) == 0 ? Values::Special : Values::Grid),
              {},
              {}}};
      const tops_dtype other = random.below(2) == 0 ? type : random.pick(kAllTypes);
      if (has_edges)
        problem.inputs[1] = sorted_lines(random.array(other, {2 + random.below(7)}, Values::Grid));
      if (!has_edges) problem.attrs = {int_attr("bins", 6), float_attr("min", -1.5), float_attr("max", 1.5)};
      if (has_weights) problem.inputs[2] = random.array(other, shape, Values::Ordinary);
      return problem;
    };
  };
  for (const tops_dtype type : kAllTypes) {
    for (const Shape& shape : {Shape{0}, Shape{}, Shape{35, 19}}) {
      for (const int form : {1, 2, 3}) plan.add(make(type, shape, form != 2, form != 1), 2);
    }
  }
  for (const bool has_edges : {false, true}) plan.always(make(TOPS_FLOAT32, {7, 9}, has_edges, true));
}

void add_counting_problems(Plan& plan, const std::vector<Attrs>& settings) {
  const auto make = [&](tops_dtype type, const Shape& shape) {
    return [&settings, type, shape](Random& random) {
      return Problem{.attrs = random.pick(settings),
                     .inputs = {random.array(type, shape,
                                             random.below(2) == 0 ? Values::Grid
                                             : is_float(type)     ? Values::RareNan
                                                                  : Values::Ordinary)},
                     .all_layouts = count(shape) < 1000};
    };
  };
  for (const tops_dtype type : kAllTypes) {
    for (const Line& line : small_lines()) plan.add(make(type, line.shape));
  }
  plan.always(make(TOPS_FLOAT32, {}));
  plan.add_big(make(TOPS_FLOAT32, {389, 521}));
  plan.add_big(make(TOPS_INT8, {7, 11, 4001}));
}

}  // namespace

void add_counts(References& references) {
  add_reference(
      references, "nonzero", [](Plan& plan) { add_counting_problems(plan, {{}}); }, nonzero);
  const std::vector<Attrs> ranges = {{},
                                     {int_attr("bins", 1)},
                                     {int_attr("bins", 7), float_attr("min", -1)},
                                     {int_attr("bins", 6), float_attr("min", -1.5), float_attr("max", 1.5)},
                                     {int_attr("bins", 3), float_attr("min", 1), float_attr("max", 1)}};
  add_reference(
      references, "histogram",
      [ranges](Plan& plan) {
        add_counting_problems(plan, ranges);
        add_weighing_problems(plan);
      },
      histogram);
}

}  // namespace tops::conformance
