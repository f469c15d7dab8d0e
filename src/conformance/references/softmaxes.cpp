// softmax and its logarithm.
#include <algorithm>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

// Far from 0, with a wide spread, or partly hidden by -inf.
Array logits(tops_dtype type, const Shape& shape, Random& random) {
  if (!is_float(type) || random.below(8) == 0) return random.array(type, shape, Values::RareNan);
  const Real centre = random.pick(std::array{0.0L, 0.0L, 1000.0L, -30000.0L});
  const Real spread = random.pick(std::array{0.01L, 3.0L, 3.0L, 40.0L});
  const int64_t hidden_in_ten = random.pick(std::array{0, 0, 2, 9});
  Reals values = random.between(TOPS_FLOAT64, shape, centre - spread, centre + spread).values;
  for (Real& value : values) value = random.below(10) < hidden_in_ten ? -kInf : value;
  return from_values(type, shape, values);
}

class Softmax final : public Reference {
 public:
  explicit Softmax(bool is_log) : Reference(is_log ? "log_softmax" : "softmax"), is_log_(is_log) {}

  void add_problems(Plan& plan) const override {
    const auto make = [](tops_dtype type, const Line& line) {
      return [=](Random& random) {
        Problem problem = line_problem(logits(type, line.shape, random), line);
        problem.all_layouts = count(line.shape) < 1000;
        if (random.below(4) == 0) problem.attrs.push_back(dtype_attr("dtype", random.pick(kFloatTypes)));
        return problem;
      };
    };
    for (const tops_dtype type : kFloatTypes) {
      for (const Line& line : small_lines()) plan.add(make(type, line));
    }
    plan.add(make(TOPS_INT32, {{3, 4}, 1}));
    for (const Line& line : big_lines()) plan.add_big(make(TOPS_FLOAT32, line));
    plan.always(make(TOPS_FLOAT32, {{3, 700}, 1}));
    if (is_log_) {
      plan.always([](Random&) {
        return Problem{.inputs = {from_values(TOPS_FLOAT32, {2, 4}, {-kInf, 1, 2, -kInf, 0, -kInf, 3, 1})},
                       .gradients = Gradients::NotFinite};
      });
    }
    plan.always([](Random& random) {
      return Problem{.inputs = {random.array(TOPS_FLOAT64, {3, 6}, Values::Ordinary)},
                     .gradients = Gradients::Differences};
    });
  }

  Exacts forward(const Problem& problem) const override {
    const Array& x = problem.inputs[0];
    if (!is_float(x.dtype)) throw Refusal{"x is no float"};
    const Slices lines(x, x.shape, bit(axis_of(problem, -1)));
    Exact out{problem.dtype(x.dtype), x.shape, x.values, x.values};
    for (int64_t line = 0; line < lines.number && lines.width > 0; ++line) {
      const std::span<const Real> row = lines[line];
      const auto top = std::max_element(row.begin(), row.end());
      const bool is_hidden = std::all_of(row.begin(), row.end(), [](Real value) { return value == -kInf; });
      Sum rest;
      Sum depth;
      for (auto value = row.begin(); value != row.end(); ++value) {
        rest.add(value == top ? *value - *top : std::exp(*value - *top));
        depth.add(*value == -kInf ? 0 : (*top - *value) * std::exp(*value - *top));
      }
      for (int64_t n = 0; n < lines.width; ++n) {
        const int64_t at = lines.indices[line * lines.width + n];
        const Real logarithm = is_hidden ? -kInf : row[n] - *top - std::log1p(rest.value());
        out.values[at] = is_log_ ? logarithm : std::exp(logarithm);
        out.scales[at] = std::isinf(logarithm) ? 0
                         : is_log_             ? depth.value() / (1 + rest.value()) - logarithm
                                               : out.values[at] * (1 + *top - row[n]);
      }
    }
    return {out};
  }

  Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const override {
    const Array& x = problem.inputs[0];
    const Slices results(outputs[0], x.shape, bit(axis_of(problem, -1)));
    const Slices g(grads[0], x.shape, bit(axis_of(problem, -1)));
    std::vector<Sum> sums(x.values.size());
    for (int64_t line = 0; line < g.number; ++line) {
      const std::span<const Real> y = results[line];
      if (is_log_ && std::all_of(y.begin(), y.end(), [](Real value) { return value == -kInf; })) continue;
      const bool has_nan = std::any_of(y.begin(), y.end(), [](Real value) { return std::isnan(value); });
      const auto output_grad = [&](int64_t n) {
        return y[n] == -kInf && !std::isfinite(g[line][n]) ? 0 : g[line][n];
      };
      Sum total;
      for (int64_t n = 0; n < g.width; ++n) total.add(output_grad(n) * (is_log_ ? 1 : y[n]));
      for (int64_t n = 0; n < g.width; ++n) {
        Sum& sum = sums[g.indices[line * g.width + n]];
        const Real share = is_log_ ? std::exp(y[n]) : y[n];
        sum.add(has_nan ? kNan : output_grad(n) * (is_log_ ? 1 : share));
        if (is_log_ && y[n] == -kInf) continue;  // it has no share of the others' gradients
        sum.add(-share * total.value(), share * total.magnitude());
      }
    }
    return {totals(x.dtype, x.shape, sums)};
  }

 private:
  bool is_log_;
};

}  // namespace

void add_softmaxes(References& references) {
  for (const bool is_log : {false, true}) references.push_back(std::make_unique<Softmax>(is_log));
}

}  // namespace tops::conformance
