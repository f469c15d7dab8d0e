// Running sums and products.
#include "conformance/references/axes.h"
#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

// Long products stay in range, but for those that a zero ends.
Array sample(bool multiplies, tops_dtype type, const Line& line, Random& random) {
  if (!is_float(type)) return random.array(type, line.shape, Values::Special);
  if (!multiplies)
    return random.array(type, line.shape, random.below(4) == 0 ? Values::RareNan : Values::Ordinary);
  Reals values = random.between(TOPS_FLOAT64, line.shape, -0.05L, 0.05L).values;
  const int64_t zeros_one_in = random.below(2) == 0 ? 20 : int64_t{1} << 30;
  for (Real& value : values)
    value = random.below(zeros_one_in) == 0 ? 0 : std::exp(value) * (random.below(2) == 0 ? 1 : -1);
  return from_values(type, line.shape, values);
}

void add_problems(Plan& plan, bool multiplies) {
  const auto make = [multiplies](tops_dtype type, const Line& line) {
    return [=](Random& random) {
      Problem problem = line_problem(sample(multiplies, type, line, random), line);
      problem.all_layouts = count(line.shape) < 1000;
      if (random.below(8) == 0) problem.attrs.clear();
      if (random.below(3) == 0) problem.attrs.push_back(bool_attr("include_initial", true));
      const tops_dtype result = random.pick(kAllTypes);
      if (random.below(4) == 0 && (is_float(type) || !is_float(result)))
        problem.attrs.push_back(dtype_attr("dtype", result));
      return problem;
    };
  };
  for (const tops_dtype type : kAllTypes) {
    for (const Line& line : small_lines()) plan.add(make(type, line));
  }
  for (const Line& line : big_lines()) {
    for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64, TOPS_INT16})
      plan.add_big(make(type, line), type == TOPS_FLOAT32 ? 1 : 3);
  }
  plan.always(make(TOPS_FLOAT32, {{2, 4200}, 1}));
  plan.always([&](Random& random) {
    Problem problem = line_problem(random.array(TOPS_FLOAT64, {3, 6}, Values::Grid), {{3, 6}, 1});
    problem.gradients = Gradients::Differences;
    return problem;
  });
}

int64_t initials(const Problem& problem) { return problem.integer("include_initial", 0); }

// The lines of an array with the output's shape.
Slices output_lines(const Problem& problem) {
  Shape shape = problem.inputs[0].shape;
  shape[axis_of(problem)] += initials(problem);
  return {from_values(TOPS_FLOAT64, shape, Reals(count(shape))), shape, bit(axis_of(problem))};
}

Exacts forward(const Problem& problem, bool multiplies) {
  const Array& x = problem.inputs[0];
  const Slices lines(x, x.shape, bit(axis_of(problem)));
  const Slices out_lines = output_lines(problem);
  Exact out{accumulated(problem), x.shape, Reals(out_lines.values.size()), Reals(out_lines.values.size())};
  out.shape[axis_of(problem)] = out_lines.width;
  for (int64_t line = 0; line < lines.number; ++line) {
    Sum sum;
    Real product = 1;
    Bits wrapped = multiplies ? 1 : 0;
    for (int64_t n = -initials(problem); n < lines.width; ++n) {
      if (n >= 0) {
        const Real term = lines[line][n];
        const Bits bits = is_float(x.dtype) ? encode(out.dtype, term) : twos_complement(term);
        sum.add(term);
        product *= term;
        wrapped = multiplies ? wrapped * bits : wrapped + bits;
      }
      const int64_t at = out_lines.indices[line * out_lines.width + n + initials(problem)];
      out.values[at] = !is_float(out.dtype) ? decode(out.dtype, wrapped) : multiplies ? product : sum.value();
      if (is_float(out.dtype))
        out.scales[at] = multiplies ? std::abs(product) * static_cast<Real>(n + 1) : sum.magnitude();
    }
  }
  return {out};
}

// Sums the gradients of the later outputs from the end, in Horner's form. For a product, that sum is then
// multiplied by the product of the earlier elements.
Exacts backward(const Problem& problem, const Array& grad, bool multiplies) {
  const Array& x = problem.inputs[0];
  const Slices lines(x, x.shape, bit(axis_of(problem)));
  const Slices grads(grad, grad.shape, bit(axis_of(problem)));
  Exact gradient{x.dtype, x.shape, Reals(x.values.size()), Reals(x.values.size())};
  for (int64_t line = 0; line < lines.number; ++line) {
    Reals before = {1};
    for (const Real value : lines[line]) before.push_back(multiplies ? before.back() * value : 1);
    Real later = 0;
    Real size = 0;
    for (int64_t n = lines.width - 1; n >= 0; --n) {
      const Real g = grads[line][n + initials(problem)];
      const Real next = multiplies && n + 1 < lines.width ? lines[line][n + 1] : 1;
      later = g + next * later;
      size = std::abs(g) + std::abs(next) * size;
      const int64_t at = lines.indices[line * lines.width + n];
      gradient.values[at] = before[n] * later;
      gradient.scales[at] = std::abs(before[n]) * size * (multiplies ? static_cast<Real>(lines.width) : 1);
    }
  }
  return {gradient};
}

}  // namespace

void add_scans(References& references) {
  for (const bool multiplies : {false, true}) {
    add_reference(
        references, multiplies ? "cumulative_prod" : "cumulative_sum",
        [=](Plan& plan) { add_problems(plan, multiplies); },
        [=](const Problem& problem) { return forward(problem, multiplies); },
        [=](const Problem& problem, const Array& grad) { return backward(problem, grad, multiplies); });
  }
}

}  // namespace tops::conformance
