// The losses, term by term.
#include <algorithm>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance {
namespace {

enum Slot : size_t { kX, kTarget, kWeight, kPositiveWeights };

Sum sum_of(std::initializer_list<Real> terms) {
  Sum sum;
  for (const Real term : terms) sum.add(term);
  return sum;
}

void add_scaled(Sum& to, Real factor, const Sum& sum) {
  to.add(factor * sum.value(), std::abs(factor) * sum.magnitude());
}

// The terms of a loss, and what its `reduction` makes of them.
struct Terms {
  const Problem& problem;
  Shape shape;
  Real divisor = count(shape);

  bool is_kept() const { return problem.string("reduction", "mean") == "none"; }
  Real share() const { return problem.string("reduction", "mean") == "mean" ? 1 / divisor : 1; }
  Real gradient(const Array& grad, int64_t i) const { return share() * grad.values[is_kept() ? i : 0]; }

  Exact reduced(tops_dtype dtype, const std::vector<Sum>& losses) const {
    if (is_kept()) return totals(dtype, shape, losses);
    Sum all;
    for (const Sum& loss : losses) add_scaled(all, 1, loss);
    std::vector<Sum> result(1);
    add_scaled(result[0], share(), all);
    return totals(dtype, {}, result);
  }
};

Attr any_reduction(Random& random) {
  return string_attr("reduction", random.pick(std::array{"mean", "sum", "none"}));
}

// ---- A term for each element

// The loss, and its derivative by each input.
struct Point {
  Sum loss;
  std::array<Sum, 4> derivatives;
};

Point binary_cross_entropy(const Problem& problem, Real x, Real t, Real w, Real positive) {
  const bool logits = problem.integer("logits", 0) != 0;
  const Real common = problem.real("pos_weight", 1);
  const Real more = common * positive;
  const auto softplus = [](Real z) { return std::max<Real>(z, 0) + std::log1p(std::exp(-std::abs(z))); };
  const Real if_1 = logits ? softplus(-x) : std::min<Real>(-std::log(x), 100);
  const Real if_0 = logits ? softplus(x) : std::min<Real>(-std::log1p(-x), 100);
  const Real p = logits ? 1 / (1 + std::exp(-x)) : x < 0 || x > 1 ? kNan : x;
  const Real q = logits ? 1 / (1 + std::exp(x)) : 1 - x;
  const Real gain = logits ? w : w / std::max<Real>(p * q, 1e-12F);
  const Sum unweighted = sum_of({more * t * if_1, (1 - t) * if_0});
  if (w == 0) return {{}, {Sum(), Sum(), unweighted, Sum()}};
  return {sum_of({w * more * t * if_1, w * (1 - t) * if_0}),
          {sum_of({gain * (1 - t) * p, -gain * more * t * q}), sum_of({w * more * if_1, -w * if_0}),
           unweighted, sum_of({std::isnan(if_0) ? kNan : w * common * t * if_1})}};
}

Point point_at(const Problem& problem, Real x, Real target, Real weight, Real positive) {
  const std::string_view op = problem.op;
  if (op == "binary_cross_entropy") return binary_cross_entropy(problem, x, target, weight, positive);
  const Real d = x - target;
  const Real beta = op == "mse_loss" ? 0.5 : problem.real("beta", 1);
  const bool is_square = op == "mse_loss" || std::abs(d) < beta;
  const Real derivative = is_square ? d / beta : d == 0 ? 0 : std::copysign(1.0L, d);
  return {sum_of({is_square ? d * d / (2 * beta) : std::abs(d) - beta / 2}),
          {sum_of({derivative}), sum_of({-derivative}), {}, {}}};
}

Shape shape_of_all(const Problem& problem) {
  const Shape& shape = problem.inputs[kX].shape;
  for (const Array& input : problem.inputs) {
    if (broadcast(shape, input.shape) != shape) throw Refusal{"x would have to broadcast"};
  }
  return shape;
}

// Calls visit(i, point, the index in each input).
template <class Visit> void for_each_point(const Problem& problem, const Shape& shape, Visit visit) {
  const Typing typing = loss_typing(problem);
  std::array<Indices, 4> indices;
  for (size_t slot = 0; slot < indices.size(); ++slot)
    indices[slot] = broadcast_indices(problem.input(slot).shape, shape);
  for (int64_t i = 0; i < count(shape); ++i) {
    const auto at = [&](size_t slot) {
      return problem.input(slot)
                 ? round_to(compute_type(typing.result), problem.inputs[slot].values[indices[slot][i]])
                 : 1;
    };
    visit(i, point_at(problem, at(kX), at(kTarget), at(kWeight), at(kPositiveWeights)), indices);
  }
}

Exacts pointwise_forward(const Problem& problem) {
  const Typing typing = loss_typing(problem);
  const Terms terms = {problem, shape_of_all(problem)};
  std::vector<Sum> losses;
  for_each_point(problem, terms.shape,
                 [&](int64_t, const Point& point, const auto&) { losses.push_back(point.loss); });
  Exact result = terms.reduced(typing.result, losses);
  result.summed = !terms.is_kept();
  return {result};
}

Exacts pointwise_backward(const Problem& problem, const Array& grad) {
  const Terms terms = {problem, shape_of_all(problem)};
  GradientSums sums(problem);
  uint64_t summed = 0;
  for_each_point(problem, terms.shape, [&](int64_t i, const Point& point, const auto& indices) {
    for (size_t slot = 0; slot < problem.inputs.size(); ++slot) {
      if (!problem.inputs[slot]) continue;
      add_scaled(sums[slot][indices[slot][i]], terms.gradient(grad, i), point.derivatives[slot]);
      if (problem.inputs[slot].shape != terms.shape) summed |= bit(slot);
    }
  });
  return sums.totals(summed);
}

Problem pointwise_problem(std::string_view op, tops_dtype type, const Shape& shape, const Shape& other,
                          Random& random) {
  Problem problem{.attrs = {any_reduction(random)}, .all_layouts = count(shape) < 100};
  if (op != "binary_cross_entropy") {
    const Values values = random.pick(std::array{Values::Ordinary, Values::Grid});
    problem.inputs = {random.array(type, shape, values), random.array(type, other, values)};
    if (op == "smooth_l1_loss")
      problem.attrs.push_back(float_attr("beta", random.pick(std::array{0.0, 0.75, 4.0})));
    return problem;
  }
  const auto probabilities = [&](const Shape& extents, int64_t sure_in_ten) {
    Reals values = random.between(TOPS_FLOAT64, extents, 0.01L, 0.99L).values;
    for (Real& value : values) value = random.below(10) < sure_in_ten ? std::round(value) : value;
    return from_values(type, extents, values);
  };
  const bool logits = random.below(2) == 0;
  const Real spread = random.pick(std::array{3.0L, 60.0L});
  problem.inputs = {logits ? random.between(type, shape, -spread, spread) : probabilities(shape, 1),
                    probabilities(other, 5)};
  if (random.below(2) == 0) problem.inputs.push_back(random.between(type, other, 0.5L, 3));
  problem.attrs.push_back(bool_attr("logits", logits));
  if (random.below(2) == 0) problem.attrs.push_back(float_attr("pos_weight", 2.5));
  return problem;
}

Problem with_positive_weights(Problem problem, const Shape& shape, Random& random) {
  problem.inputs.resize(kPositiveWeights);
  problem.inputs.push_back(random.between(problem.inputs[kX].dtype, shape, 0.25L, 20));
  return problem;
}

// Elements with a weight of 0 hold NaN, infinities and numbers that are no probabilities.
Problem poisoned_pointwise_problem(tops_dtype type, Random& random) {
  Problem problem = pointwise_problem("binary_cross_entropy", type, {3, 25}, {3, 25}, random);
  Reals x = problem.inputs[kX].values;
  Reals target = problem.inputs[kTarget].values;
  Reals weights = random.between(type, {25}, 0.5L, 3).values;
  for (Real& weight : weights) weight = random.below(3) == 0 ? 0 : weight;
  for (size_t i = 0; i < x.size(); ++i) {
    if (weights[i % weights.size()] != 0) continue;
    // One is NaN, so that the weight's own gradient is that.
    x[i] = kNan;
    target[i] = random.pick(std::array{kNan, kInf, -kInf, -100.0L});
    if (random.below(2) == 0) std::swap(x[i], target[i]);
  }
  problem.inputs = {from_values(type, {3, 25}, x), from_values(type, {3, 25}, target),
                    from_values(type, {25}, weights)};
  return problem;
}

void add_pointwise_problems(Plan& plan, std::string_view op) {
  const auto make = [op](tops_dtype type, const Shape& shape, const Shape& other) {
    return [=](Random& random) { return pointwise_problem(op, type, shape, other, random); };
  };
  const std::vector<std::array<Shape, 2>> shapes = {
      {Shape{}, {}},      {Shape{0, 3}, {3}},          {Shape{67}, {67}},    {Shape{5, 7}, {5, 7}},
      {Shape{4, 9}, {9}}, {Shape{2, 3, 5}, {2, 1, 5}}, {Shape{1500}, {1500}}};
  for (const auto& [shape, other] : shapes) {
    for (const tops_dtype type : kFloatTypes) plan.add(make(type, shape, other));
  }
  plan.add_big(make(TOPS_FLOAT32, {301, 333}, {301, 333}));
  plan.always(make(TOPS_FLOAT32, {7, 30}, {7, 30}));
  plan.always([](Random& random) {
    return Problem{.inputs = {random.between(TOPS_FLOAT64, {3, 4}, 0.2L, 0.8L),
                              random.between(TOPS_FLOAT64, {4}, 0.2L, 0.8L)},
                   .gradients = Gradients::Differences};
  });
  plan.always(make(TOPS_FLOAT32, {3, 1}, {3}));
  if (op != "binary_cross_entropy") return;
  const auto weighted = [=](tops_dtype type, const Shape& shape, const Shape& other) {
    return [=](Random& random) {
      return with_positive_weights(make(type, shape, shape)(random), other, random);
    };
  };
  for (const auto& [shape, other] : shapes) {
    for (const tops_dtype type : kFloatTypes) plan.add(weighted(type, shape, other));
  }
  plan.always(weighted(TOPS_FLOAT32, {7, 30}, {30}));
  plan.add(weighted(TOPS_FLOAT32, {3, 1}, {3}));
  plan.add([](Random& random) {
    return with_positive_weights(poisoned_pointwise_problem(TOPS_FLOAT32, random), {25}, random);
  });
  plan.always([](Random& random) { return poisoned_pointwise_problem(TOPS_FLOAT32, random); });
  for (const tops_dtype type : kFloatTypes)
    plan.add([=](Random& random) { return poisoned_pointwise_problem(type, random); });
}

// ---- cross_entropy

class CrossEntropy {
 public:
  explicit CrossEntropy(const Problem& problem)
      : problem_(problem),
        x_(problem.inputs[kX]),
        target_(problem.inputs[kTarget]),
        classes_(bit(x_.shape.size() == 1 ? 0 : 1)),
        rows_(x_, x_.shape, classes_),
        terms_{problem, reduced_shape(x_.shape, classes_, false)},
        smoothing_(problem.real("label_smoothing", 0)) {
    if (is_float(target_.dtype)) return;
    terms_.divisor = 0;
    for (int64_t i = 0; i < rows_.number; ++i) {
      if (is_ignored(i)) continue;
      if (target_.values[i] < 0 || target_.values[i] >= rows_.width) throw Refusal{"there is no such class"};
      terms_.divisor += weight(static_cast<int64_t>(target_.values[i]));
    }
  }

  Exacts forward() const {
    std::vector<Sum> losses(rows_.number);
    for_each_class([&](int64_t i, int64_t c, const Share& share) {
      if (mass(i, c) != 0) add_scaled(losses[i], mass(i, c), share.cost);
    });
    return {terms_.reduced(x_.dtype, losses)};
  }

  Exacts backward(const Array& grad) const {
    GradientSums sums(problem_);
    Reals masses(rows_.number);
    std::vector<bool> has_term(rows_.number);
    for_each_class([&](int64_t i, int64_t c, const Share&) {
      masses[i] += mass(i, c);
      if (mass(i, c) != 0) has_term[i] = true;
    });
    for_each_class([&](int64_t i, int64_t c, const Share& share) {
      const int64_t at = rows_.indices[i * rows_.width + c];
      const Real g = terms_.gradient(grad, i);
      if (has_term[i]) {
        add_scaled(sums[kX][at], g * masses[i], share.probability);
        sums[kX][at].add(-g * mass(i, c));
      }
      if (is_float(target_.dtype) && weight(c) != 0 && smoothing_ != 1)
        add_scaled(sums[kTarget][at], g * weight(c) * (1 - smoothing_), share.cost);
    });
    return sums.totals(0);
  }

 private:
  struct Share {
    Sum probability;
    Sum cost;  // minus its logarithm
  };

  bool is_ignored(int64_t i) const {
    return !is_float(target_.dtype) && target_.values[i] == problem_.integer("ignore_index", -100);
  }
  Real weight(int64_t c) const { return problem_.input(kWeight) ? problem_.inputs[kWeight].values[c] : 1; }
  Real mass(int64_t i, int64_t c) const {
    const Real wanted = is_float(target_.dtype)  ? target_.values[rows_.indices[i * rows_.width + c]]
                        : target_.values[i] == c ? 1
                                                 : 0;
    const Real smoothed = (smoothing_ == 1 ? 0 : (1 - smoothing_) * wanted) + smoothing_ / rows_.width;
    return weight(c) == 0 || smoothed == 0 ? 0 : weight(c) * smoothed;
  }

  template <class Visit> void for_each_class(Visit visit) const {
    for (int64_t i = 0; i < rows_.number; ++i) {
      if (is_ignored(i)) continue;
      const std::span<const Real> row = rows_[i];
      const int64_t top = std::max_element(row.begin(), row.end()) - row.begin();
      Real rest = 0;
      Real depth = 0;
      for (int64_t c = 0; c < rows_.width; ++c) {
        if (c == top || row[c] == -kInf) continue;
        rest += std::exp(row[c] - row[top]);
        depth += std::exp(row[c] - row[top]) * (row[top] - row[c]);
      }
      for (int64_t c = 0; c < rows_.width; ++c) {
        const Real cost = (row[c] == -kInf ? kInf : row[top] - row[c]) + std::log1p(rest);
        Share share;
        share.cost.add(cost, cost + depth / (1 + rest));
        if (cost != kInf) share.probability.add(std::exp(-cost), std::exp(-cost) * (1 + row[top] - row[c]));
        visit(i, c, share);
      }
    }
  }

  const Problem& problem_;
  const Array& x_;
  const Array& target_;
  uint64_t classes_;
  Slices rows_;
  Terms terms_;
  Real smoothing_;
};

Problem classification(tops_dtype type, const Shape& shape, bool is_soft, Random& random) {
  const size_t axis = shape.size() == 1 ? 0 : 1;
  const Real centre = random.pick(std::array{0.0L, 0.0L, 1000.0L});
  const Real spread = random.pick(std::array{3.0L, 20.0L});
  Problem problem{.attrs = {any_reduction(random)},
                  .inputs = {random.between(type, shape, centre - spread, centre + spread)},
                  .all_layouts = count(shape) < 100};
  if (is_soft) {
    problem.inputs.push_back(random.between(type, shape, 0, 1));
  } else {
    const int64_t ignored = random.pick(std::array{-100, 0});
    const Shape samples = reduced_shape(shape, bit(axis), false);
    Reals labels(count(samples));
    for (Real& label : labels) label = random.below(5) == 0 ? ignored : random.below(shape[axis]);
    problem.inputs.push_back(from_values(random.pick(std::array{TOPS_INT64, TOPS_INT32}), samples, labels));
    if (ignored != -100) problem.attrs.push_back(int_attr("ignore_index", ignored));
  }
  if (random.below(2) == 0) problem.inputs.push_back(random.between(type, {shape[axis]}, 0.25L, 3));
  if (random.below(3) == 0)
    problem.attrs.push_back(float_attr("label_smoothing", random.pick(std::array{0.1, 1.0})));
  return problem;
}

// Class 0 has a weight of 0 and logits of -inf. Every third sample is NaN and left out: as its label is
// ignored, or, without smoothing, as it has no other class than 0.
Problem poisoned_classification(tops_dtype type, bool is_soft, double smoothing, Random& random) {
  constexpr int64_t kSamples = 9;
  constexpr int64_t kClasses = 7;
  Reals x = random.between(type, {kSamples, kClasses}, -3, 3).values;
  Reals shares = random.between(type, {kSamples, kClasses}, 0, 1).values;
  Reals weights = random.between(type, {kClasses}, 0.25L, 3).values;
  Reals labels(kSamples);
  weights[0] = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    labels[i] = 1 + random.below(kClasses - 1);
    x[i * kClasses] = -kInf;
    shares[i * kClasses] = random.pick(std::array{kNan, kInf});
    if (i % 3 != 0 || (is_soft && smoothing != 0)) continue;
    labels[i] = smoothing == 0 && i % 2 == 0 ? 0 : -100;
    std::fill_n(&x[i * kClasses], kClasses, kNan);
    std::fill_n(&shares[i * kClasses + 1], kClasses - 1, 0);
  }
  return {.attrs = {any_reduction(random), float_attr("label_smoothing", smoothing)},
          .inputs = {from_values(type, {kSamples, kClasses}, x),
                     is_soft ? from_values(type, {kSamples, kClasses}, shares)
                             : from_values(TOPS_INT64, {kSamples}, labels),
                     from_values(type, {kClasses}, weights)}};
}

void add_cross_entropy_problems(Plan& plan) {
  for (const bool is_soft : {false, true}) {
    const auto make = [is_soft](tops_dtype type, const Shape& shape) {
      return [=](Random& random) { return classification(type, shape, is_soft, random); };
    };
    for (const Shape& shape :
         std::vector<Shape>{{5}, {0, 3}, {2, 3, 0}, {3, 1}, {1, 6}, {9, 10}, {4, 700}, {2, 5, 3, 4}}) {
      for (const tops_dtype type : kFloatTypes) plan.add(make(type, shape));
    }
    plan.add_big(make(TOPS_FLOAT32, {67, 3001}));
    plan.always(make(TOPS_FLOAT32, {6, 11}));
    plan.always([=](Random& random) {
      Problem problem = make(TOPS_FLOAT64, {5, 4})(random);
      problem.inputs[kX] = random.between(TOPS_FLOAT64, {5, 4}, -2, 2);
      problem.gradients = Gradients::Differences;
      return problem;
    });
  }
  for (const Real label : {1, -1, 3}) {
    plan.always([=](Random&) {
      return Problem{.inputs = {from_values(TOPS_FLOAT32, {1, 3}, {-kInf, 40, 0}),
                                from_values(TOPS_INT64, {1}, {label})}};
    });
  }
  plan.always([](Random&) {
    return Problem{.attrs = {string_attr("reduction", "none")},
                   .inputs = {from_values(TOPS_FLOAT32, {2, 3}, {-kInf, -kInf, -kInf, -kInf, 1, 0}),
                              from_values(TOPS_INT64, {2}, {1, 0})}};
  });
  for (const bool is_soft : {false, true}) {
    for (const double smoothing : {0.0, 0.1, 1.0}) {
      plan.always(
          [=](Random& random) { return poisoned_classification(TOPS_FLOAT32, is_soft, smoothing, random); });
      plan.add([=](Random& random) {
        return poisoned_classification(random.pick(kFloatTypes), is_soft, smoothing, random);
      });
    }
  }
}

}  // namespace

void add_losses(References& references) {
  for (const char* op : {"mse_loss", "smooth_l1_loss", "binary_cross_entropy"})
    add_reference(
        references, op, [=](Plan& plan) { add_pointwise_problems(plan, op); }, pointwise_forward,
        pointwise_backward);
  add_reference(
      references, "cross_entropy", add_cross_entropy_problems,
      [](const Problem& problem) { return CrossEntropy(problem).forward(); },
      [](const Problem& problem, const Array& grad) { return CrossEntropy(problem).backward(grad); });
}

}  // namespace tops::conformance
