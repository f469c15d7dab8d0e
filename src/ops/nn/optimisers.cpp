// The optimisers: each updates a parameter and its state tensors by one step.
#include <bit>

#include "ops/common.h"
#include "ops/nn/geometry/step_numbers.h"
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum StepSlot;

// Each op's `data` names its states, in the inputs and then in the outputs.
struct States {
  std::array<const char*, 3> given;
  std::array<const char*, 3> next;
};

constexpr States kVelocity = {{"velocity"}, {"new_velocity"}};
constexpr States kMeanSquare = {{"mean_square", "velocity", "mean_grad"},
                                {"new_mean_square", "new_velocity", "new_mean_grad"}};
constexpr States kMoments = {{"m", "v", "max_v"}, {"new_m", "new_v", "new_max_v"}};

void check_like_param(Call call, const tops_operand& x, const char* name) {
  require_float(x, name);
  const Dims shape = shape_of(*step_input(call, kParam));
  if (is_scalar(x)) fail(TOPS_ERROR_SLOTS, name, " must be a tensor, but is a scalar");
  if (shape_of(x) != shape)
    fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(x), ", but param has ", shape);
}

void check_number(Call call, const StepNumber& rule) {
  const Value x = step_input(call, rule.slot);
  if (x == nullptr) return;
  if (x->rank != 0)
    fail(TOPS_ERROR_SHAPE, rule.name, " has shape ", shape_of(*x), ", but must be one number");
  if (is_scalar(*x)) rule.check(std::bit_cast<double>(convert_scalar(*x, TOPS_FLOAT64)), working_float(call));
}

void check_settings(Call call) {
  for (const tops_attr* attr : std::span(call->attrs, call->op->attr_count)) {
    if (attr->type == TOPS_ATTR_FLOAT) check_finite_non_negative(*attr);
  }
  for (const char* name : {"beta1", "beta2", "alpha"}) {
    const tops_attr* decay = call.find_attr(name);
    if (decay != nullptr && decay->real >= 1)
      fail(TOPS_ERROR_ARGUMENT, name, " must be below 1, but is ", decay->real);
  }
}

void infer(Call call) {
  const tops_operand& param = *step_input(call, kParam);
  check_like_param(call, param, "param");
  check_like_param(call, *step_input(call, kGrad), "grad");
  check_number(call, kLearningRate);
  check_number(call, kStepCount);
  check_settings(call);
  call.set_output(0, param.dtype, shape_of(param));
  for (int n = 0; n + 1 < call->output_count; ++n) {
    const Value state = step_input(call, std::array{kFirst, kSecond, kThird}[n]);
    const char* name = static_cast<const States*>(call->data)->given[n];
    if (state != nullptr) check_like_param(call, *state, name);
    if (state != nullptr && n + 1 == kThirdOutput && third_state_flag(call).integer == 0)
      fail(TOPS_ERROR_SLOTS, name, " is given, but ", third_state_flag(call).name, " is not set");
    call.set_output(n + 1, state != nullptr ? state->dtype : compute_float(param.dtype), shape_of(param));
  }
}

// `usual` unless the number is a tensor that breaks its rule, and else `otherwise`.
Value if_usable(Call call, const StepNumber& rule, Value usual, Value otherwise) {
  const Value x = step_input(call, rule.slot);
  if (is_scalar(*x)) return usual;
  const Steps steps(call);
  const tops_operand least = scalar_operand(rule.least);
  const Value is_usable = steps.apply(TOPS_BOOL, "logical_and",
                                      {steps.apply(TOPS_BOOL, "isfinite", {x}),
                                       steps.apply(TOPS_BOOL, "greater_equal", {steps.widened(x), &least})});
  return steps.apply("where", {is_usable, steps.widened(usual), steps.widened(otherwise)});
}

// Adam's step from 0, with a rate of 1, is minus its direction. An invalid lr is passed instead of that 1, so
// that adam refuses it before any state is written.
void lamb(Call call) {
  const Steps steps(call);
  const Value param = steps.widened(step_input(call, kParam));
  const Value update = call.temporary(steps.type(), shape_of(*param));
  const Value decay = call.temporary(steps.type(), shape_of(*param));
  const tops_operand weight_decay = scalar_operand(call.attr("weight_decay").real);
  call.run("multiply", {param, &weight_decay}, decay);
  fill(call, *update, 0);
  const Value lr = step_input(call, kLr);
  call.run("adam",
           std::array{update, step_input(call, kGrad), if_usable(call, kLearningRate, one(), lr),
                      step_input(call, kFirst), step_input(call, kSecond), step_input(call, kStep)},
           std::array{update, call.output(1), call.output(2)},
           std::array{call.attr("beta1"), call.attr("beta2"), call.attr("eps")});
  call.run("subtract", {decay, update}, update);

  const Value param_norm = steps.reduce("vector_norm", param, all_axes(param->rank));
  const Value update_norm = steps.reduce("vector_norm", update, all_axes(param->rank));
  const Value either_is_0 =
      steps.apply(TOPS_BOOL, "equal", {steps.apply("minimum", {param_norm, update_norm}), zero()});
  const Value trust =
      steps.apply("where", {either_is_0, one(), steps.apply("divide", {param_norm, update_norm})});
  if (call->queue == nullptr || (is_scalar(*lr) && is_scalar(*step_input(call, kStep)))) {
    call.run("multiply", {update, steps.apply("multiply", {trust, steps.widened(lr)})}, update);
    return steps.finish("subtract", {param, update}, *call.output());
  }
  // A GPU goes on after adam has refused its numbers, so the last step must refuse them too.
  call.run("multiply", {update, trust}, update);
  call.run("sgd", {step_input(call, kParam), update, if_usable(call, kStepCount, lr, constant<-1>())},
           call.output());
}

Op optimiser(const char* name, const char* doc, const States& states, std::vector<AttrSpec> attrs) {
  Op op = {.name = name,
           .doc = doc,
           .inputs = {Slot("param"), Slot("grad", "Of param's shape and any float type, as are the states."),
                      Slot("lr", "The learning rate, 0 or more: a scalar, or a tensor with no axes.")},
           .outputs = {Slot("new_param").in_place(bit(static_cast<int>(kParam)))},
           .attrs = std::move(attrs),
           .bounds = {16},
           .accuracy =
               "Measured at what the formula gives if every term is replaced by its magnitude. Where weight "
               "decay cancels the gradient, a divisor loses as many digits as their sum does, and likewise "
               "where a variance cancels.",
           .infer = entry<infer>,
           .data = &states};
  for (int n = 0; n < 2 && states.given[n] != nullptr; ++n) {
    const Slot next = Slot(states.next[n]).in_place(bit(static_cast<int>(kFirst) + n));
    const bool is_optional = std::string_view(states.given[n]) == "velocity";
    op.inputs.push_back(
        is_optional
            ? Slot("velocity", "Omitted: zeros. With a momentum, its output must be wanted.").optional()
            : Slot(states.given[n], "Zeros before the first step."));
    op.outputs.push_back(is_optional ? next.optional() : next);
  }
  return op;
}

Op with_moments(const char* name, const char* doc, AttrSpec weight_decay, double eps) {
  Op op = optimiser(
      name, doc, kMoments,
      {weight_decay, real("beta1", 0.9, "The decay rate of m: the fraction that is kept at each step."),
       real("beta2", 0.999, "The decay rate of v."), real("eps", eps, "Added to the divisor.")});
  op.inputs.emplace_back("step", "Which step this is, from 1: a scalar, or a tensor with no axes.");
  return op;
}

Op with_third_state(Op op, AttrSpec flag) {
  const States& states = *static_cast<const States*>(op.data);
  op.outputs.push_back(Slot(states.next.back(), "Zeros if the flag that uses it is not set.")
                           .optional()
                           .in_place(bit(static_cast<int>(op.inputs.size()))));
  op.inputs.push_back(
      Slot(states.given.back(), "Only with the flag that uses it. Omitted: zeros.").optional());
  op.attrs.push_back(flag);
  return op;
}

}  // namespace

// The kernels take the attributes in these orders.
void add_optimisers(Catalogue& catalogue) {
  const auto add = [&](Op op) { catalogue.add("optimiser", std::move(op)); };
  constexpr AttrSpec kCoupled = real("weight_decay", 0, "This times param is added to grad first.");
  constexpr AttrSpec kMomentum =
      real("momentum", 0, "The fraction of the velocity that is kept at each step.");
  constexpr AttrSpec kCentred = flag(
      "centered",
      "Whether mean_grad is a running mean of grad, like mean_square, and its square is subtracted under the "
      "root. A difference below 0 counts as 0. The output new_mean_grad must then be wanted.");
  constexpr AttrSpec kAmsGrad = flag("amsgrad",
                                     "Whether max_v, the greatest v so far, takes the place of v in V. The "
                                     "output new_max_v must then be wanted.");
  add(optimiser(
      "sgd", "velocity = momentum * velocity + (1 - dampening) * grad; param -= lr * velocity.", kVelocity,
      {kCoupled, kMomentum,
       real("dampening", 0, "PyTorch takes it as 0 in the first step, and when there is no momentum."),
       flag("nesterov", "Whether param moves by grad + momentum * velocity instead.")}));
  add(with_third_state(
      optimiser("rmsprop",
                "mean_square = alpha * mean_square + (1 - alpha) * grad^2; velocity = momentum * velocity + "
                "grad / (sqrt(mean_square) + eps); param -= lr * velocity.",
                kMeanSquare,
                {kCoupled, real("alpha", 0.99, "The fraction of mean_square that is kept at each step."),
                 kMomentum, real("eps", 1e-8, "Added to the divisor.")}),
      kCentred));
  add(with_third_state(
      with_moments("adam",
                   "m and v are running means of grad and grad^2. With M = m / (1 - beta1^step) and V = v / "
                   "(1 - beta2^step), param -= lr * M / (sqrt(V) + eps).",
                   kCoupled, 1e-8),
      kAmsGrad));
  add(with_third_state(
      with_moments("adamw",
                   "adam, with decoupled weight decay: it is applied to param, and does not enter m or v.",
                   real("weight_decay", 0.01, "Each step also subtracts lr * weight_decay * param."), 1e-8),
      kAmsGrad));
  Op layerwise = with_moments(
      "lamb",
      "adamw, with the step rescaled to lr times param's Euclidean norm, unless either norm is 0. It takes "
      "several passes over param.",
      real("weight_decay", 0, "This times param is added to adam's direction."), 1e-6);
  layerwise.forward = entry<lamb>;
  layerwise.bounds = {48};
  add(std::move(layerwise));
}

}  // namespace tops::ops
