// quantile, from a stable comparison sort of each slice.
#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"
#include "conformance/references/ordering.h"

namespace tops::conformance {
namespace {

// An element of the result is `weight` of the way from one element of x to another.
struct Blend {
  int64_t lower;
  int64_t upper;
  Real weight;
};

// In the order of the result.
std::vector<Blend> blends_of(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Slices slices(x, x.shape, reduced_axes(problem));
  if (slices.width == 0) throw Refusal{"there is no element to rank"};
  const std::string_view method = problem.string("method", "linear");
  const Reals& all_q = problem.inputs[1].values;
  std::vector<Blend> blends(all_q.size() * slices.number);
  for (int64_t n = 0; n < slices.number; ++n) {
    const Indices order = stable_order(slices[n]);
    for (size_t k = 0; k < all_q.size(); ++k) {
      if (!(all_q[k] >= 0 && all_q[k] <= 1)) throw Refusal{"q is out of range"};
      double position = std::isnan(slices[n][order.back()]) ? 1 : static_cast<double>(all_q[k]);
      position *= static_cast<double>(slices.width - 1);
      if (method == "lower") position = std::floor(position);
      if (method == "higher") position = std::ceil(position);
      if (method == "nearest") position -= std::remainder(position, 1.0);
      if (method == "midpoint") position = (std::floor(position) + std::ceil(position)) / 2;
      const auto source = [&](double rank) {
        return slices.indices[n * slices.width + order[static_cast<int64_t>(rank)]];
      };
      blends[k * slices.number + n] = {source(std::floor(position)), source(std::ceil(position)),
                                       position - std::floor(position)};
    }
  }
  return blends;
}

Real greater_magnitude(const Array& x, const Blend& blend) {
  return std::max(std::abs(x.values[blend.lower]), std::abs(x.values[blend.upper]));
}

Exacts quantile(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Shape& of_q = problem.inputs[1].shape;
  Exact out{problem.dtype(is_float(x.dtype) ? x.dtype : TOPS_FLOAT32),
            reduced_shape(x.shape, reduced_axes(problem), problem.integer("keepdims", 0) != 0)};
  out.shape.insert(out.shape.begin(), of_q.begin(), of_q.end());
  for (const Blend& blend : blends_of(problem)) {
    const Real lower = x.values[blend.lower];
    out.values.push_back(
        blend.weight == 0 ? lower : lower * (1 - blend.weight) + x.values[blend.upper] * blend.weight);
    out.scales.push_back(greater_magnitude(x, blend));
  }
  return {out};
}

Exacts quantile_gradients(const Problem& problem, const Array& grad) {
  const Array& x = problem.inputs[0];
  const std::vector<Blend> blends = blends_of(problem);
  const auto last_rank = static_cast<Real>(count(reduced_shape(x.shape, ~reduced_axes(problem), false)) - 1);
  GradientSums sums(problem);
  for (size_t n = 0; n < blends.size(); ++n) {
    const Blend& blend = blends[n];
    const Real g = grad.values[n];
    sums[0][blend.lower].add(g * (1 - blend.weight), std::abs(g));
    if (blend.weight != 0) sums[0][blend.upper].add(g * blend.weight, std::abs(g));
    if (problem.string("method", "linear") != "linear") continue;
    sums[1][n / (blends.size() / sums[1].size())].add(
        g * last_rank * (x.values[blend.upper] - x.values[blend.lower]),
        2 * std::max<Real>(std::abs(g), 1) * last_rank * greater_magnitude(x, blend));
  }
  return sums.totals(bit(1));
}

Problem quantile_problem(tops_dtype type, const Reduction& reduction, Random& random) {
  constexpr std::array kMethods = {"linear", "linear", "lower", "higher", "nearest", "midpoint"};
  constexpr std::array<Real, 6> kSpecial = {0, 1, 0.5, 0.25, 0.75, 0.3L};
  const bool is_tensor = random.below(2) == 0;
  const Values values = random.pick(std::array{
      Values::Ordinary, Values::Grid, is_float(type) && is_tensor ? Values::RareNan : Values::Special});
  Problem problem = {
      .attrs = {string_attr("method", random.pick(kMethods))},
      .inputs = {random.array(type, reduction.shape, values), scalar(TOPS_FLOAT64, random.pick(kSpecial))},
      .all_layouts = count(reduction.shape) < 100};
  reduction.add_attrs(problem.attrs, reduction.shape.size() < 16 && random.below(3) == 0);
  if (is_tensor)
    problem.inputs[1] =
        random.between(TOPS_FLOAT32, random.pick(std::vector<Shape>{{}, {0}, {3}, {19}}), 0, 1);
  return problem;
}

void add_problems(Plan& plan) {
  const auto make = [](tops_dtype type, const Reduction& reduction) {
    return [=](Random& random) { return quantile_problem(type, reduction, random); };
  };
  for (const tops_dtype type : kAllTypes) {
    for (const Reduction& reduction : small_reductions())
      plan.add(make(type, reduction), is_float(type) ? 1 : 3);
  }
  plan.always(make(TOPS_FLOAT32, {{2, 700}, Shape{1}}));
  plan.add_big(make(TOPS_FLOAT32, {{3, 20011}, Shape{1}}));
  plan.always([](Random& random) {
    return with_differences({.attrs = {list_attr("axes", {1})},
                             .inputs = {random.array(TOPS_FLOAT64, {3, 6}, Values::Ordinary),
                                        from_values(TOPS_FLOAT64, {2}, {0.3L, 0.9L})}});
  });
}

}  // namespace

void add_quantile(References& references) {
  add_reference(references, "quantile", add_problems, quantile, quantile_gradients);
}

}  // namespace tops::conformance
