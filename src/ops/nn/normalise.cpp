// Softmax and the norms.
#include "ops/nn/geometry/normalise.h"

#include <cmath>

#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum NormRows::Slot;

void infer_softmax(Call call) {
  require_float(*call.input(kX), "x");
  axis_of(call);
  call.set_output(0, float_type(call), shape_of(*call.input(kX)));
}

void check_parameter(Call call, const NormRows& rows, int slot) {
  constexpr std::array kNames = {"x", "weight", "bias", "mean", "var"};
  const tops_operand& x = *call.input(kX);
  const tops_operand& p = *call.input(slot);
  // An integer for the weight is likely a slice's size, which PyTorch takes as that argument.
  if (!is_scalar(p) || slot == kWeight) require_float(p, kNames[slot]);
  if (is_scalar(p)) return call.set_scalar_type(slot, compute_float(x.dtype));
  if (rows.has_channels() && shape_of(p) != Dims{x.shape[1]}) {
    fail(TOPS_ERROR_SHAPE, kNames[slot], " has shape ", shape_of(p),
         ", but must have one entry for each of the ", x.shape[1], " channels of x (shape ", shape_of(x),
         ")");
  }
  if (!rows.has_channels()) require_broadcast(p, kNames[slot], shape_of(x), "x");
}

void infer_norm(Call call) {
  const tops_operand& x = *call.input(kX);
  require_float(x, "x");
  const NormRows rows(call, x);
  if (const tops_attr* eps = call.find_attr("eps")) {
    check_finite_non_negative(*eps);
    if (eps->real != 0 && !std::isnormal(static_cast<float>(eps->real)) && x.dtype != TOPS_FLOAT64)
      fail(TOPS_ERROR_ARGUMENT, "eps is ", eps->real, ", which is too small for float32");
  }
  for (int slot = kWeight; slot < call->input_count; ++slot) {
    if (call.input(slot) != nullptr) check_parameter(call, rows, slot);
  }
  infer_like(call);
}

// batch_norm with the statistics given.
class FixedNorm {
 public:
  explicit FixedNorm(Call call) : call_(call), steps_(call), rows_(call, *call.input(kX)) {
    if (call.input(kMean) == nullptr) fail(TOPS_ERROR_UNSUPPORTED, "it needs a kernel");
  }

  void forward() const {
    const tops_operand& out = *call_.output();
    const Value result = out.dtype == steps_.type() ? &out : call_.temporary(steps_.type(), shape_of(out));
    call_.run("subtract", {call_.input(kX), parameter(kMean)}, result);
    call_.run("multiply", {result, weighted_gain()}, result);
    if (call_.input(kBias) != nullptr) call_.run("add", {result, parameter(kBias)}, result);
    if (result != &out) call_.run("cast", {result}, &out);
  }

  // Both products are forward passes, whose kernels guard against overflow.
  void backward() const {
    const Value g = steps_.widened(call_.output_grad());
    if (const Value to = call_.input_grad(kWeight)) {
      const Value terms = call_.temporary(steps_.type(), shape_of(*g));
      normalise(steps_.widened(call_.input(kX)), nullptr, call_.input(kMean), terms);
      call_.run("multiply", {terms, g}, terms);
      sum_to(call_, *terms, *rows_.parameter(*to).operand());
    }
    if (const Value to = call_.input_grad(kBias)) sum_to(call_, *g, *rows_.parameter(*to).operand());
    if (const Value to = call_.input_grad(kX)) {
      const Value result = destination_of(call_, *to, steps_.type(), shape_of(*g), true);
      normalise(g, call_.input(kWeight), zero(), result);
      if (result != to) call_.run("cast", {result}, to);
    }
  }

 private:
  void normalise(Value x, Value weight, Value mean, Value to) const {
    call_.run("batch_norm", {x, weight, nullptr, mean, call_.input(kVar)}, to, {call_.attr("eps")});
  }

  Value parameter(int slot) const {
    return steps_.apply("cast", {rows_.parameter(*call_.input(slot)).operand()});
  }

  Value gain() const {
    const tops_operand eps = scalar_operand(call_.attr("eps").real);
    const Value deviation = steps_.apply("sqrt", {steps_.apply("add", {parameter(kVar), &eps})});
    return steps_.apply("divide_no_nan", {one(), deviation});
  }

  Value weighted_gain() const {
    return call_.input(kWeight) != nullptr ? steps_.apply("multiply", {gain(), parameter(kWeight)}) : gain();
  }

  Call call_;
  Steps steps_;
  NormRows rows_;
};

void fixed_norm_forward(Call call) { FixedNorm(call).forward(); }
void fixed_norm_backward(Call call) { FixedNorm(call).backward(); }

Op softmax(const char* name, const char* doc, const char* accuracy) {
  return {.name = name,
          .doc = doc,
          .inputs = {Slot("x").gradient({.input_shapes = bit(kX), .outputs = bit(0)}).in_place(bit(0))},
          .outputs = {output().in_place(bit(kX))},
          .attrs = {kLastAxis, open_attr("dtype", TOPS_ATTR_DTYPE, "The result's float type. Omitted: x's.")},
          .bounds = {40, 40},
          .accuracy = accuracy,
          .infer = entry<infer_softmax>};
}

// `statistics` are further inputs that every gradient but the bias's reads.
Op norm(const char* name, const char* doc, const char* parameters, std::vector<AttrSpec> attrs,
        uint64_t statistics = 0) {
  const uint64_t reads = bit(kX) | statistics;
  return {
      .name = name,
      .doc = doc,
      .inputs =
          {Slot("x").gradient({.inputs = reads | bit(kWeight)}).in_place(bit(0)),
           Slot("weight", parameters).optional().gradient({.inputs = reads, .input_shapes = bit(kWeight)}),
           Slot("bias", "As weight.").optional().gradient({.input_shapes = bit(kX) | bit(kBias)})},
      .outputs = {output("Of x's type.").in_place(bit(kX))},
      .attrs = std::move(attrs),
      .bounds = {48, 64},
      .accuracy =
          "Measured at the sum of the magnitudes of the terms, with 1 added to the magnitude of each "
          "normalised element where the op computes and subtracts a mean. The gradients of weight and bias "
          "have the error of `sum` on top.",
      .infer = entry<infer_norm>};
}

}  // namespace

void add_normalisations(Catalogue& catalogue) {
  const auto add = [&](Op op) { catalogue.add("normalisation", std::move(op)); };
  add(softmax(
      "softmax",
      "exp(x) over its sum along an axis. A row of -inf gives zeros. Where the result is 0, the output's "
      "gradient has no effect and x's is 0.",
      "Forward is measured at result * (1 + max(x) - x), and the gradient at the sum of the magnitudes of "
      "its terms."));
  add(softmax("log_softmax",
              "log(softmax(x)), accurate near 0. A row of -inf stays so, and has a gradient of zeros. "
              "Where the result is -inf, an output gradient that is not finite counts as 0.",
              "Forward is measured at |result| plus the mean of max(x) - x weighted by the softmax, and the "
              "gradient at the sum of the magnitudes of its terms."));

  constexpr const char* kBroadcast = "It broadcasts to x's shape.";
  constexpr const char* kPerChannel = "[channels].";
  constexpr AttrSpec kAxes =
      open_attr("axes", TOPS_ATTR_INTS, "The axes that each normalised slice spans. Omitted: the last.");
  constexpr AttrSpec kEps =
      real("eps", 1e-5, "Added to the variance. Where their sum is 0, x is normalised to 0.");
  add(norm(
      "rms_norm", "x / sqrt(mean(x^2) + eps) * weight + bias in each slice, with no overflow on the way.",
      kBroadcast,
      {kAxes,
       open_attr("eps", TOPS_ATTR_FLOAT, "Omitted: the epsilon of float32, or of float64 if x is that.")}));
  add(norm(
      "layer_norm",
      "(x - mean) / sqrt(var + eps) * weight + bias in each slice. A large mean causes no loss of accuracy.",
      kBroadcast, {kAxes, kEps}));
  add(norm("group_norm", "layer_norm of [batch, channels, ...] over each sample's groups of channels.",
           kPerChannel,
           {required(integer("groups", 0, "The number of groups. It must divide the channels.")), kEps}));

  constexpr uint64_t kStatistics = bit(kMean) | bit(kVar);
  Op batch = norm(
      "batch_norm",
      "layer_norm of [batch, channels, ...] over each channel, by the batch's own statistics unless mean "
      "and var are given. For running averages, take them with `mean` and `var`.",
      kPerChannel, {kEps}, kStatistics);
  batch.inputs.push_back(Slot("mean", kPerChannel).optional());
  batch.inputs.push_back(Slot("var", "As mean. Where var + eps is negative, the result is NaN.").optional());
  for (const uint64_t parameters : {uint64_t{0}, bit(kWeight), bit(kBias), bit(kWeight) | bit(kBias)}) {
    batch.input_masks.insert(batch.input_masks.end(),
                             {bit(kX) | parameters, bit(kX) | parameters | kStatistics});
  }
  batch.forward = entry<fixed_norm_forward>;
  batch.backward = entry<fixed_norm_backward>;
  batch.layouts = kImageLayouts;
  add(std::move(batch));
}

}  // namespace tops::ops
