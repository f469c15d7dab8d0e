// cross_entropy. The softmax is taken a few samples at a time, so that on the CPU it never leaves the cache.
#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/geometry/pieces.h"
#include "ops/nn/geometry/training.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

enum LossSlot { kX, kTarget, kWeight };

int class_axis(const tops_operand& x) { return x.rank == 1 ? 0 : 1; }

void infer(Call call) {
  const tops_operand& x = *call.input(kX);
  const tops_operand& target = *call.input(kTarget);
  require_float(x, "x");
  if (x.rank == 0 || x.shape[class_axis(x)] == 0)
    fail(TOPS_ERROR_SHAPE, "x has shape ", shape_of(x),
         ", but must be [classes] or [batch, classes, ...] with a class");
  const Dims samples = pick(shape_of(x), ~(AxisSet{1} << class_axis(x)));
  const bool is_soft = is_float(target.dtype);
  if (target.dtype == TOPS_BOOL || target.dtype == TOPS_UINT64)
    fail(TOPS_ERROR_TYPE, "target is ", dtype_name(target.dtype), "; cast it to int64 or to a float");
  if (shape_of(target) != (is_soft ? shape_of(x) : samples)) {
    fail(TOPS_ERROR_SHAPE, "target has shape ", shape_of(target), ", but for x of shape ", shape_of(x),
         is_soft ? " probabilities must have that shape too"
                 : concat(" class numbers must have shape ", samples));
  }
  if (const Value weight = call.input(kWeight)) {
    require_float(*weight, "weight");
    if (shape_of(*weight) != Dims{x.shape[class_axis(x)]}) {
      fail(TOPS_ERROR_SHAPE, "weight has shape ", shape_of(*weight),
           ", but must have one entry for each of the ", x.shape[class_axis(x)], " classes");
    }
  }
  const double smoothing = call.attr("label_smoothing").real;
  if (!(smoothing >= 0 && smoothing <= 1))
    fail(TOPS_ERROR_ARGUMENT, "label_smoothing must be from 0 to 1, but is ", smoothing);
  call.set_output(0, x.dtype, reduction_of(call) == Reduction::kNone ? samples : Dims{});
}

// A sample's loss is -sum(mass log_softmax(x)), where a class's mass is its weight times its smoothed target.
// Every tensor here has x's axes, with at least one for the batch.
class CrossEntropy {
 public:
  explicit CrossEntropy(Call call)
      : call_(call),
        steps_(call),
        x_(batched(*call.input(kX))),
        samples_(reduced_shape(x_.shape, kClasses, true)),
        smoothing_(call.attr("label_smoothing").real) {
    const int64_t max_elements = call->queue == nullptr ? int64_t{call->threads} << 16 : 1 << 26;
    const int64_t each = element_count(pick(x_.shape, ~AxisSet{1}));
    piece_ = std::clamp<int64_t>(std::max<int64_t>(max_elements / std::max<int64_t>(each, 1), call->threads),
                                 1, std::max<int64_t>(x_.shape[0], 1));
    if (call.input(kWeight) != nullptr) {
      View weights = View(*call.input(kWeight)).insert(0);
      while (weights.shape.rank() < x_.shape.rank()) weights.insert(2);
      weights_ = steps_.apply("cast", {weights.operand()});
    }
    is_float(call.input(kTarget)->dtype) ? read_probabilities() : read_labels();
  }

  void forward() {
    const Value sums = steps_.apply("cast", {broadcast_view(*zero(), samples_).operand()});
    const Value picked = labels_ != nullptr ? call_.temporary(steps_.type(), samples_) : nullptr;
    for_each_piece("log_softmax", [&](Value logs) {
      if (labels_ != nullptr)
        call_.run("take_along_axis", {logs, piece_of(labels_).operand()}, piece_of(picked).operand(),
                  {axis_attr(1)});
      if (dense_mass_ == nullptr) return;
      weigh(logs, piece_of(dense_mass_).operand(), piece_of(has_dense_mass_).operand());
      call_.run("sum", {logs}, piece_of(sums).operand(), {list_attr("axes", {1}), flag_attr("keepdims")});
    });
    if (labels_ != nullptr) {
      weigh(picked, label_mass_, steps_.apply(TOPS_BOOL, "not_equal", {label_mass_, zero()}));
      call_.run("add", {sums, picked}, sums);
    }
    Value losses = counted(steps_.apply("subtract", {zero(), sums}));
    if (reduction_of(call_) == Reduction::kSum) losses = over_samples("sum", losses);
    if (reduction_of(call_) == Reduction::kMean) {
      // A mean stays in range where a sum would not.
      losses = over_samples("mean", losses);
      if (label_weights_ != nullptr)
        losses = steps_.apply("divide", {losses, over_samples("mean", label_weights_)});
    }
    call_.run("cast", {losses}, per_sample(*call_.output()).operand());
  }

  void backward() {
    Value g = steps_.apply("cast", {per_sample(*call_.output_grad()).operand()});
    if (reduction_of(call_) == Reduction::kMean) g = steps_.apply("divide", {g, divisor()});
    if (const Value to = call_.input_grad(kX)) write_x_gradient(g, *batched(*to).operand());
    if (const Value to = call_.input_grad(kTarget)) write_target_gradient(g, *batched(*to).operand());
  }

 private:
  static constexpr AxisSet kClasses = 2;

  View batched(const tops_operand& x) const {
    return call_.input(kX)->rank == 1 ? View(x).insert(0) : View(x);
  }

  // Something with an entry for each sample, or one for all.
  View per_sample(const tops_operand& x) const {
    View view(x);
    while (view.shape.rank() < x_.shape.rank()) view.insert(std::min(view.shape.rank(), 1));
    return view;
  }

  Value times(Value x, double number) const {
    const tops_operand factor = scalar_operand(number);
    return steps_.apply("multiply", {x, &factor});
  }
  Value over_samples(const char* op, Value x) const {
    return steps_.reduce(op, x, all_axes(x->rank), {dtype_attr(steps_.type())});
  }
  Value counted(Value x) const {
    return is_counted_ != nullptr ? steps_.apply("where", {is_counted_, x, zero()}) : x;
  }
  Value divisor() const {
    if (label_weights_ != nullptr) return over_samples("sum", label_weights_);
    return times(steps_.widened(one()), static_cast<double>(element_count(samples_)));
  }

  Value class_weights() const {
    if (weights_ != nullptr) return weights_;
    return steps_.apply("cast", {broadcast_view(*one(), reduced_shape(x_.shape, ~kClasses, true)).operand()});
  }

  void set_dense_mass(Value mass) {
    dense_mass_ = mass;
    has_dense_mass_ = steps_.apply(TOPS_BOOL, "not_equal", {mass, zero()});
  }
  Value smoothing_mass() const {
    return times(class_weights(), smoothing_ / static_cast<double>(x_.shape[1]));
  }
  // The share of some weights that smoothing leaves to the targets.
  Value kept(Value weights) const {
    if (smoothing_ != 1) return times(weights, 1 - smoothing_);
    return steps_.apply("cast", {broadcast_view(*zero(), shape_of(*weights)).operand()});
  }

  void read_probabilities() {
    View target = batched(*steps_.widened(call_.input(kTarget)));
    const Value factors = kept(class_weights());
    const Value mass = steps_.apply("multiply", {target.operand(), factors});
    // If either factor is 0 the mass is 0, even where the other is NaN or infinite.
    if (weights_ != nullptr || smoothing_ == 1)
      call_.run("where", {steps_.apply(TOPS_BOOL, "logical_and", {target.operand(), factors}), mass, zero()},
                mass);
    if (smoothing_ != 0) call_.run("add", {mass, smoothing_mass()}, mass);
    set_dense_mass(mass);
  }

  void read_labels() {
    const auto in_int64 = [&](const char* op, Values inputs) { return steps_.apply(TOPS_INT64, op, inputs); };
    const Value given = in_int64("cast", {per_sample(*call_.input(kTarget)).operand()});
    const tops_operand ignored = scalar_operand(call_.attr("ignore_index").integer);
    is_counted_ = steps_.apply(TOPS_BOOL, "not_equal", {given, &ignored});
    labels_ = in_int64("where", {is_counted_, given, zero()});
    refuse_bad_labels();
    const Value own = steps_.apply("cast", {broadcast_view(*zero(), samples_).operand()});
    call_.run("take_along_axis", {class_weights(), labels_}, own, {axis_attr(1)});
    label_weights_ = counted(own);
    label_mass_ = kept(label_weights_);
    if (smoothing_ != 0) set_dense_mass(smoothing_mass());
  }

  // A negative label must not count from the end. On a GPU it is moved out of range, for the lookup to find.
  void refuse_bad_labels() const {
    const tops_operand classes = scalar_operand(x_.shape.data()[1]);
    if (call_->queue != nullptr)
      return call_.run("where", {steps_.apply(TOPS_BOOL, "less", {labels_, zero()}), &classes, labels_},
                       labels_);
    if (call_.is_preparing()) return;
    const auto* labels = reinterpret_cast<const int64_t*>(address_of(*labels_));
    for (const int64_t label : std::span(labels, element_count(samples_))) {
      if (label < 0 || label >= x_.shape[1])
        fail(TOPS_ERROR_ARGUMENT, "target has class ", label, ", but x has classes 0 to ", x_.shape[1] - 1);
    }
  }

  // A class with no mass may have a probability of 0.
  void weigh(Value logs, Value mass, Value has_mass) const {
    call_.run("where", {has_mass, logs, zero()}, logs);
    call_.run("multiply", {logs, mass}, logs);
  }

  View piece_of(Value x) const {
    return x->shape[0] == 1 ? View(*x) : View(*x).slice(0, first_, std::min(piece_, x_.shape[0] - first_));
  }

  // Calls visit() with `op` of each piece of x, in a temporary.
  template <class Visit> void for_each_piece(const char* op, Visit visit) {
    if (element_count(x_.shape) == 0) return;  // its batch may be of any length
    const Value buffer = call_.temporary(steps_.type(), View(x_).slice(0, 0, piece_).shape);
    for (first_ = 0; first_ < x_.shape[0]; first_ = next_piece(call_, first_, piece_, x_.shape[0])) {
      View x = piece_of(x_.operand());
      View result = View(*buffer).slice(0, 0, x.shape[0]);
      call_.run(op, {x.operand()}, result.operand(), {axis_attr(1), dtype_attr(steps_.type())});
      visit(result.operand());
    }
  }

  // Whether each sample is counted and has any mass.
  Value active_samples() const {
    if (dense_mass_ == nullptr) return steps_.apply(TOPS_BOOL, "not_equal", {label_mass_, zero()});
    const Value any = call_.temporary(TOPS_BOOL, reduced_shape(shape_of(*dense_mass_), kClasses, true));
    call_.run("any", {has_dense_mass_}, any, {list_attr("axes", {1}), flag_attr("keepdims")});
    if (is_counted_ == nullptr) return any;
    return steps_.apply(TOPS_BOOL, "logical_and",
                        {steps_.apply(TOPS_BOOL, "logical_or", {any, label_mass_}), is_counted_});
  }

  // g (sum(mass) softmax(x) - mass)
  void write_x_gradient(Value g, const tops_operand& to) {
    // With all the mass on the label, g goes into that, which saves a pass.
    const Value label_mass =
        dense_mass_ == nullptr ? steps_.apply("multiply", {label_mass_, g}) : label_mass_;
    Value mass = dense_mass_ != nullptr ? steps_.reduce("sum", dense_mass_, kClasses) : label_mass;
    if (dense_mass_ != nullptr && label_mass != nullptr) mass = steps_.apply("add", {mass, label_mass});
    const Value negated_label_mass = label_mass != nullptr ? times(label_mass, -1) : nullptr;
    const Value active = active_samples();
    for_each_piece("softmax", [&](Value grad) {
      call_.run("multiply", {grad, piece_of(mass).operand()}, grad);
      if (dense_mass_ != nullptr) call_.run("subtract", {grad, piece_of(dense_mass_).operand()}, grad);
      if (negated_label_mass != nullptr)
        call_.run("scatter_add", {grad, piece_of(labels_).operand(), piece_of(negated_label_mass).operand()},
                  grad, {axis_attr(1)});
      if (dense_mass_ != nullptr) call_.run("multiply", {grad, piece_of(g).operand()}, grad);
      write_where(piece_of(active).operand(), grad, to);
    });
  }

  void write_target_gradient(Value g, const tops_operand& to) {
    const Value factors = times(kept(class_weights()), -1);
    const Value has_weight = steps_.apply(TOPS_BOOL, "not_equal", {factors, zero()});
    for_each_piece("log_softmax", [&](Value logs) {
      call_.run("multiply", {logs, factors}, logs);
      call_.run("multiply", {logs, piece_of(g).operand()}, logs);
      write_where(has_weight, logs, to);
    });
  }

  // Zeros go elsewhere. It may overwrite `piece`.
  void write_where(Value condition, Value piece, const tops_operand& to) const {
    const bool is_direct = to.dtype == piece->dtype;
    call_.run("where", {condition, piece, zero()}, is_direct ? piece_of(&to).operand() : piece);
    if (!is_direct) call_.run("cast", {piece}, piece_of(&to).operand());
  }

  Call call_;
  Steps steps_;
  View x_;
  Dims samples_;
  double smoothing_;
  Value weights_ = nullptr;
  Value labels_ = nullptr;         // 0 where they are ignored
  Value is_counted_ = nullptr;     // whether a label is not ignored
  Value label_weights_ = nullptr;  // the class weights of the labels that are counted
  Value label_mass_ = nullptr;     // the mass on the label
  Value dense_mass_ = nullptr;     // any other mass, for every class: from smoothing or from probabilities
  Value has_dense_mass_ = nullptr;
  int64_t piece_;
  int64_t first_ = 0;
};

void forward(Call call) { CrossEntropy(call).forward(); }
void backward(Call call) { CrossEntropy(call).backward(); }

}  // namespace

void add_cross_entropy(Catalogue& catalogue) {
  constexpr Needs kNeedsAll = {.inputs = bit(kX) | bit(kTarget) | bit(kWeight)};
  catalogue.add(
      "loss",
      {.name = "cross_entropy",
       .doc =
           "-sum(weight * target * log_softmax(x)) over the classes. With class numbers, the mean divides by "
           "the weights of those that are not ignored, and is NaN if all are. A weight or a target of 0 "
           "leaves its term out, and a sample with no term left has a gradient of zeros, whatever it holds.",
       .inputs = {Slot("x", "Logits: [classes], or [batch, classes, ...].").gradient(kNeedsAll),
                  Slot("target",
                       "Class numbers, in x's shape without the classes; or probabilities, as floats of x's "
                       "shape. A number that is negative or too large is an error, unless it is ignored.")
                      .gradient(kNeedsAll),
                  Slot("weight", "[classes]. Omitted: ones.").optional()},
       .outputs = {output("Of x's type.")},
       .attrs = {kReduction, integer("ignore_index", -100, "A class number whose samples count for nothing."),
                 real("label_smoothing", 0,
                      "How much of the target is shared evenly among all the classes.")},
       .bounds = {80, 80},
       .accuracy = "Measured at the sum of the magnitudes of the terms, where each term's magnitude is the "
                   "one at which softmax or log_softmax states its bound.",
       .infer = entry<infer>,
       .forward = entry<forward>,
       .backward = entry<backward>});
}

}  // namespace tops::ops
