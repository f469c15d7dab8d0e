// Ops that count: nonzero and histogram.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"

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

// An element's bin is the last whose lower edge it reaches.
Exacts histogram(const Problem& problem) {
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
  Exact out{TOPS_INT64, {bins}, Reals(bins)};
  for (const Real element : problem.inputs[0].values) {
    const Real x = element - origin;
    int64_t bin = bins - 1;
    while (bin > 0 && (x - low) * bins < (high - low) * bin) --bin;
    out.values[bin] += x >= low && x <= high ? 1 : 0;
  }
  return {out};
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
      references, "histogram", [ranges](Plan& plan) { add_counting_problems(plan, ranges); }, histogram);
}

}  // namespace tops::conformance
