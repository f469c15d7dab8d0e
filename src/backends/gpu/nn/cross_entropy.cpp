// Plans the launches of cross_entropy.
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/network.h"
#include "backends/gpu/nn/row_plan.h"
#include "backends/gpu/reduce/driver.h"
#include "base/checked.h"
#include "layout/broadcast.h"
#include "ops/nn/geometry/training.h"

namespace tops::gpu {
namespace {

enum LossSlot { kX, kTarget, kWeight };

class Loss {
 public:
  explicit Loss(Call call)
      : call_(call),
        type_(widest_float(call)),
        x_(*call.input(kX)),
        axis_(x_.rank == 1 ? 0 : 1),
        samples_(pick(shape_of(x_), ~classes())),
        has_labels_(!is_float(call.input(kTarget)->dtype)),
        is_mean_(reduction_of(call) == Reduction::kMean) {
    // The formula knows a class by its number as a float.
    if (x_.shape[axis_] > 1 << 24) fail(TOPS_ERROR_UNSUPPORTED, "it takes at most 2^24 classes");
  }

  void forward() const {
    const tops_operand& out = *call_.output();
    if (reduction_of(call_) == Reduction::kNone) return find_losses(View(out), {});
    // The losses and their weights are summed by one reduction.
    Dims shape = samples_;
    shape.insert(0, is_mean_ ? 2 : 1);
    const tops_operand& both = *call_.temporary(type_, shape);
    const auto part = [](const tops_operand& x, int n) { return View(x).slice(0, n, 1).erase(0); };
    find_losses(part(both, 0), is_mean_ ? buffer_of(*part(both, 1).operand()) : Buffer{});
    if (!is_mean_) return sum(call_, out, both, all_axes(both.rank));
    const tops_operand& totals = *call_.temporary(type_, {2});
    // A mean stays in range where a sum would not.
    call_.run("mean", {&both}, &totals, {list_attr("axes", list_of(all_axes(both.rank) & ~AxisSet{1}))});
    map(call_, {"x[0] / x[1]", type_}, std::array{&out},
        std::array{part(totals, 0).operand(), part(totals, 1).operand()});
  }

  void backward() const {
    const View g = broadcast_view(*call_.output_grad(), samples_);
    Buffer divisor;
    if (is_mean_) {
      const tops_operand& weights = *call_.temporary(type_, samples_);
      const tops_operand& total = *call_.temporary(type_, {});
      const RowPlan plan = plan_for(g, nullptr, buffer_of(weights));
      launch(call_, instance("WeighSamples", plan.layout(), labels_port()),
             {ceil_div(plan.args.count, kBlockThreads)}, args_for(plan), plan.buffers);
      sum(call_, total, weights, all_axes(weights.rank));
      divisor = buffer_of(total);
    }
    if (const tops_operand* to = call_.input_grad(kTarget))
      run(instance("TargetGradientPolicy", type_name(type_), labels_port()), plan_for(g, to, divisor));
    if (const tops_operand* to = call_.input_grad(kX))
      run(policy("LogitGradientPolicy"), plan_for(g, to, divisor));
  }

 private:
  AxisSet classes() const { return AxisSet{1} << axis_; }

  // A vector or a scalar at x's shape.
  View along_classes(View vector) const {
    while (vector.shape.rank() < x_.rank - axis_) vector.insert(vector.shape.rank());
    return broadcast_view(*vector.operand(), shape_of(x_));
  }

  // Something with an element for each sample, at x's shape.
  View over_classes(View each) const { return each.insert(axis_, x_.shape[axis_]); }

  double smoothing() const { return call_.attr("label_smoothing").real; }

  std::string labels_port() const {
    return has_labels_ ? single_port(*call_.input(kTarget), element_count(shape_of(x_))) : "FixedPort<0>";
  }

  std::string policy(const char* name) const {
    return instance(name, type_name(type_), labels_port(),
                    has_labels_ && smoothing() == 0 ? "true" : "false");
  }

  RowPlan plan_for(const View& each, const tops_operand* out, Buffer divisor) const {
    const View target(*call_.input(kTarget));
    RowOperands operands;
    if (out != nullptr) operands[RowArgs::kOut] = View(*out);
    operands[RowArgs::kX] = View(x_);
    if (!has_labels_) operands[RowArgs::kGrad] = target;
    if (const tops_operand* weight = call_.input(kWeight))
      operands[RowArgs::kWeight] = along_classes(View(*weight));
    operands[RowArgs::kBias] = along_classes(iota_view({x_.shape[axis_]}));
    if (has_labels_) operands[LossArgs::kLabels] = over_classes(target);
    operands[LossArgs::kEach] = over_classes(each);
    RowPlan plan(call_, type_, shape_of(x_), classes(), operands);
    plan.buffers[LossArgs::kDivisor] = divisor;
    if (has_labels_) plan.buffers[RowArgs::kFault] = fault_flag(call_);
    return plan;
  }

  LossArgs args_for(const RowPlan& plan) const {
    return {plan.args,
            parameter_format(1 - smoothing(), type_),
            parameter_format(smoothing() / static_cast<double>(x_.shape[axis_]), type_),
            call_.attr("ignore_index").integer,
            has_labels_ ? 1 : 0,
            is_mean_ ? 1 : 0};
  }

  void run(const std::string& policy, const RowPlan& plan) const { plan.run(policy, args_for(plan)); }

  void find_losses(const View& losses, Buffer weights) const {
    run(policy("LossPolicy"), plan_for(losses, nullptr, weights));
  }

  Call call_;
  tops_dtype type_;
  const tops_operand& x_;
  int axis_;
  Dims samples_;
  bool has_labels_;
  bool is_mean_;
};

void forward(Call call) { Loss(call).forward(); }
void backward(Call call) { Loss(call).backward(); }

constexpr std::array kKernels = {gpu_kernel<forward, backward>("cross_entropy")};

}  // namespace

void add_cross_entropy(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
