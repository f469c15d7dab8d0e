// The optimisers' steps, as their papers and PyTorch's documentation give them.
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

enum Slot : size_t { kParam, kGrad, kLr, kFirst, kSecond, kStep };

// A value, and what it would be if no terms cancelled.
struct Term {
  Real value = 0;
  Real size = std::abs(value);

  friend Term operator+(Term a, Term b) { return {a.value + b.value, a.size + b.size}; }
  friend Term operator*(Real factor, Term a) { return {factor * a.value, std::abs(factor) * a.size}; }
  Term squared() const { return {value * value, size * size}; }
  Term over_root(Term square, Real eps) const {
    const Real divisor = std::sqrt(square.value) + eps;
    return {value / divisor, size / divisor * (square.size > 0 ? square.size / square.value : 1)};
  }
};

// The direction in which an element moves, and its states.
using Step = std::array<Term, 4>;

bool can_keep_third(std::string_view op) { return op != "sgd" && op != "lamb"; }
size_t third_slot(std::string_view op) { return op == "rmsprop" ? kStep : kStep + 1; }
const char* third_flag(std::string_view op) { return op == "rmsprop" ? "centered" : "amsgrad"; }

Step step_of(const Problem& problem, std::string_view op, size_t i) {
  const auto at = [&](size_t slot) { return Term{problem.input(slot) ? problem.inputs[slot].values[i] : 0}; };
  const auto mixed = [](Real kept, Term old, Term fresh) { return kept * old + (1 - kept) * fresh; };
  const Term decay = problem.real("weight_decay", op == "adamw" ? 0.01 : 0) * at(kParam);
  const bool is_decoupled = op == "adamw" || op == "lamb";
  const Term g = is_decoupled ? at(kGrad) : at(kGrad) + decay;
  const Real momentum = problem.real("momentum", 0);
  const Real eps = problem.real("eps", op == "lamb" ? 1e-6 : 1e-8);
  const bool keeps_third = problem.integer(third_flag(op), 0) != 0;
  if (op == "sgd") {
    const Term velocity = momentum * at(kFirst) + (1 - Real{problem.real("dampening", 0)}) * g;
    return {problem.integer("nesterov", 0) != 0 ? g + momentum * velocity : velocity, velocity, {}, {}};
  }
  if (op == "rmsprop") {
    const Term square = mixed(problem.real("alpha", 0.99), at(kFirst), g.squared());
    const Term mean = keeps_third ? mixed(problem.real("alpha", 0.99), at(third_slot(op)), g) : Term{};
    Term variance = square + -1 * mean.squared();
    if (square.value >= 0) variance.value = std::max<Real>(variance.value, 0);
    const Term velocity = momentum * at(kSecond) + g.over_root(variance, eps);
    return {velocity, square, velocity, mean};
  }
  const std::array<Real, 2> beta = {problem.real("beta1", 0.9), problem.real("beta2", 0.999)};
  const auto unbiased = [&](int n, Term x) {
    return 1 / (1 - std::pow(beta[n], problem.inputs[kStep].values[0])) * x;
  };
  const Term m = mixed(beta[0], at(kFirst), g);
  const Term v = mixed(beta[1], at(kSecond), g.squared());
  const Term old = at(third_slot(op));
  const Term greatest = keeps_third ? Term{std::max(v.value, old.value), std::max(v.size, old.size)} : v;
  return {unbiased(0, m).over_root(unbiased(1, greatest), eps) + (is_decoupled ? decay : Term{}), m, v,
          keeps_third ? greatest : Term{}};
}

Exacts forward(const Problem& problem, std::string_view op) {
  const Array& param = problem.inputs[kParam];
  if (!is_float(param.dtype)) throw Refusal{"param is no float"};
  // With no element, no kernel reads a tensor.
  const auto is_below = [&](size_t slot, Real least) {
    const Array& x = problem.input(slot);
    return x && (x.is_scalar || !param.values.empty()) &&
           (!std::isfinite(x.values[0]) || x.values[0] < least);
  };
  if (op != "rmsprop" && is_below(kStep, 1)) throw Refusal{"steps count from 1"};
  if (problem.input(third_slot(op)) && problem.integer(third_flag(op), 0) == 0)
    throw Refusal{"a third state is given without its flag"};
  if (is_below(kLr, 0)) throw Refusal{"lr is negative or not finite"};
  std::vector<Step> steps;
  Sum sizes;
  Sum reaches;
  for (size_t i = 0; i < param.values.size(); ++i) {
    steps.push_back(step_of(problem, op, i));
    sizes.add(param.values[i] * param.values[i]);
    reaches.add(steps[i][0].squared().value, steps[i][0].squared().size);
  }
  const bool rescales =
      op == "lamb" && (std::isnan(reaches.value()) || (sizes.value() > 0 && reaches.value() > 0));
  const Real rate =
      problem.inputs[kLr].values[0] * (rescales ? std::sqrt(sizes.value() / reaches.value()) : 1);
  Exacts outputs = {{param.dtype, param.shape}};
  std::vector<size_t> states = {kFirst, kSecond, third_slot(op)};
  states.resize(op == "sgd" ? 1 : can_keep_third(op) ? 3 : 2);
  for (const size_t slot : states)
    outputs.push_back(
        {problem.input(slot) ? problem.inputs[slot].dtype : compute_type(param.dtype), param.shape});
  for (size_t i = 0; i < steps.size(); ++i) {
    if (rescales) steps[i][0].size *= std::sqrt(reaches.magnitude() / reaches.value());
    steps[i][0] = Term{param.values[i]} + -rate * steps[i][0];
    for (size_t n = 0; n < outputs.size(); ++n) {
      outputs[n].values.push_back(steps[i][n].value);
      outputs[n].scales.push_back(steps[i][n].size);
    }
  }
  return outputs;
}

Problem problem_of(std::string_view op, tops_dtype type, const Shape& shape, Random& random) {
  const auto number = [&](tops_dtype dtype, Real value) {
    const tops_dtype held = dtype == TOPS_FLOAT64 ? TOPS_FLOAT32 : dtype;
    return random.below(2) == 0 ? scalar(dtype, value) : from_values(held, {}, {value});
  };
  const tops_dtype kept = !is_float(type) ? TOPS_FLOAT32 : random.below(2) == 0 ? type : compute_type(type);
  const Real grown = random.below(4) == 0 ? 0 : 1;
  const auto state = [&](Real least) { return random.between(kept, shape, least * grown, 2 * grown); };
  Problem problem{.inputs = {random.below(8) == 0 ? random.between(type, shape, 0, 0)
                                                  : random.array(type, shape, Values::Ordinary),
                             random.array(type == TOPS_FLOAT32 && random.below(4) == 0 ? TOPS_BFLOAT16 : type,
                                          shape, Values::Ordinary),
                             number(TOPS_FLOAT64, random.pick(std::array{0.001L, 0.5L, 30.0L}))},
                  .all_layouts = count(shape) < 100};
  if (op != "lamb" && !shape.empty()) problem.batches = {{bit(kParam) | bit(kGrad)}};
  const auto add_state = [&](Real least) {
    for (Batch& batch : problem.batches) batch.inputs |= bit(problem.inputs.size());
    problem.inputs.push_back(state(least));
  };
  const auto maybe = [&](const char* name, std::array<double, 2> values) {
    if (random.below(3) != 0) problem.attrs.push_back(float_attr(name, random.pick(values)));
  };
  maybe("weight_decay", {0.003, 0.25});
  if (op != "sgd") maybe("eps", {1e-12, 0.125});
  if (op == "sgd" || op == "rmsprop") {
    maybe("momentum", {0.5, 0.9});
    op == "sgd" ? maybe("dampening", {0.1, 0.999}) : maybe("alpha", {0, 0.9999});
    op == "sgd" ? problem.attrs.push_back(bool_attr("nesterov", random.below(2) == 0)) : add_state(0);
    if (random.below(4) != 0) add_state(-2);
    return problem;
  }
  maybe("beta1", {0, 0.95});
  maybe("beta2", {0.5, 0.99999});
  add_state(-2);
  add_state(0);
  problem.inputs.push_back(number(TOPS_INT64, random.pick(std::array{1, 1, 2, 37, 1000000})));
  return problem;
}

// A mean gradient's square is mostly below the mean square, as it is in training.
Problem with_third_state(Problem problem, std::string_view op, Random& random) {
  problem.attrs.push_back(bool_attr(third_flag(op), true));
  if (random.below(4) == 0) return problem;
  const Array& first = problem.inputs[kFirst];
  const Array third = random.between(random.below(4) == 0 ? TOPS_FLOAT32 : first.dtype, first.shape,
                                     op == "rmsprop" ? -0.5L : 0, op == "rmsprop" ? 0.5L : 2);
  problem.inputs.resize(third_slot(op));
  problem.inputs.push_back(third);
  for (Batch& batch : problem.batches) batch.inputs |= bit(third_slot(op));
  return problem;
}

void add_problems(Plan& plan, std::string_view op) {
  const auto make = [op](tops_dtype type, const Shape& shape) {
    return [=](Random& random) { return problem_of(op, type, shape, random); };
  };
  for (const Shape& shape :
       std::vector<Shape>{{}, {0, 3}, {1}, {37}, {5, 7}, {3, 2, 4, 3}, {1100}, {33, 35}}) {
    for (const tops_dtype type : kFloatTypes) plan.add(make(type, shape));
  }
  plan.add(make(TOPS_INT32, {4}));
  plan.add_big(make(TOPS_FLOAT32, {301, 333}));
  plan.add_big(make(TOPS_BFLOAT16, {40001}));
  plan.always(make(TOPS_FLOAT32, {7, 90}));
  plan.add([=](Random& random) {
    Problem problem = make(TOPS_FLOAT32, {4})(random);
    if (problem.input(kStep)) problem.inputs[kStep] = scalar(TOPS_INT64, 0);
    return problem;
  });
  if (!can_keep_third(op)) return;
  const auto extended = [=](tops_dtype type, const Shape& shape) {
    return [=](Random& random) { return with_third_state(problem_of(op, type, shape, random), op, random); };
  };
  for (const Shape& shape : std::vector<Shape>{{}, {0, 3}, {5, 7}, {1100}}) {
    for (const tops_dtype type : kFloatTypes) plan.add(extended(type, shape));
  }
  plan.always(extended(TOPS_FLOAT32, {7, 90}));
  plan.add_big(extended(TOPS_FLOAT32, {40001}));
  plan.add([=](Random& random) {
    Problem problem = extended(TOPS_FLOAT32, {4})(random);
    problem.attrs.pop_back();
    return problem;
  });
}

}  // namespace

void add_optimisers(References& references) {
  for (const char* op : {"sgd", "rmsprop", "adam", "adamw", "lamb"}) {
    add_reference(
        references, op, [=](Plan& plan) { add_problems(plan, op); },
        [=](const Problem& problem) { return forward(problem, op); });
  }
}

}  // namespace tops::conformance
