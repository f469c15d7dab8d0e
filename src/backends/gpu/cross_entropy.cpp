// Plans the launches of cross_entropy.
#include "backends/gpu/kernels.h"
#include "backends/gpu/map.h"
#include "backends/gpu/network.h"
#include "backends/gpu/normalise.h"
#include "backends/gpu/reduce.h"
#include "layout/broadcast.h"
#include "layout/training.h"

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
    if (reduction_of(call_) == Reduction::kNone) return run(LossArgs::kLosses, out, {});
    // The losses and their weights are summed by one reduction.
    Dims shape = samples_;
    shape.insert(0, is_mean_ ? 2 : 1);
    const tops_operand& both = *call_.temporary(type_, shape);
    const auto part = [](const tops_operand& x, int n) { return View(x).slice(0, n, 1).erase(0); };
    run(LossArgs::kLosses, *part(both, 0).operand(),
        is_mean_ ? buffer_of(*part(both, 1).operand()) : Buffer{});
    if (!is_mean_) return sum(call_, out, both, all_axes(both.rank));
    const tops_operand& totals = *call_.temporary(type_, {2});
    // A mean stays in range where a sum would not.
    call_.run("mean", {&both}, &totals, {list_attr("axes", list_of(all_axes(both.rank) & ~AxisSet{1}))});
    map(call_, {"x[0] / x[1]", type_}, std::array{&out},
        std::array{part(totals, 0).operand(), part(totals, 1).operand()});
  }

  void backward() const {
    View g = broadcast_view(*call_.output_grad(), samples_);
    Buffer divisor;
    if (is_mean_) {
      const tops_operand& weights = *call_.temporary(type_, samples_);
      const tops_operand& total = *call_.temporary(type_, {});
      run(LossArgs::kWeights, *g.operand(), buffer_of(weights));
      sum(call_, total, weights, all_axes(weights.rank));
      divisor = buffer_of(total);
    }
    // A row's shares are of the working type.
    const tops_operand* to = call_.input_grad(kTarget);
    const tops_operand* shares =
        to == nullptr || to->dtype == type_ ? to : call_.temporary(type_, shape_of(x_));
    run(LossArgs::kGradients, *g.operand(), divisor, shares);
    if (shares != to) copy(call_, *to, *shares);
  }

 private:
  AxisSet classes() const { return AxisSet{1} << axis_; }

  // A vector or a scalar at x's shape.
  View along_classes(View vector) const {
    while (vector.shape.rank() < x_.rank - axis_) vector.insert(vector.shape.rank());
    return broadcast_view(*vector.operand(), shape_of(x_));
  }

  // `each` has an element for each sample.
  void run(LossArgs::Task task, const tops_operand& each, Buffer divisor,
           const tops_operand* shares = nullptr) const {
    const tops_operand& target = *call_.input(kTarget);
    const tops_operand* dx = call_->pass == TOPS_BACKWARD ? call_.input_grad(kX) : nullptr;
    const tops_operand* weight = call_.input(kWeight);
    const View one = along_classes(View(*constant<1>()));
    TeamRows::Views views = {View(dx != nullptr ? *dx : x_),
                             View(x_),
                             has_labels_ ? one : View(target),
                             weight != nullptr ? along_classes(View(*weight)) : one,
                             along_classes(places_in({x_.shape[axis_]})),
                             View(shares != nullptr ? *shares : x_)};
    TeamRows teams(shape_of(x_), classes(), views);

    LossArgs args = {};
    args.rows = teams.args;
    args.rows.writes = dx != nullptr ? 1 : 0;
    args.rows.shares = shares != nullptr ? 1 : 0;
    const tops_operand& labels = has_labels_ ? target : each;
    LoopNest nest(samples_);
    nest.add_operand(strides_of(labels));
    nest.add_operand(strides_of(each));
    nest.merge();
    nest.pad_to(1);
    describe(nest, args.samples);
    args.formats[0] = format_of(labels);
    args.formats[1] = format_of(each);
    const double smoothing = call_.attr("label_smoothing").real;
    args.kept = parameter_format(1 - smoothing, type_);
    args.even = parameter_format(smoothing / static_cast<double>(x_.shape[axis_]), type_);
    args.ignored = call_.attr("ignore_index").integer;
    args.task = task;
    args.has_labels = has_labels_ ? 1 : 0;
    args.is_mean = is_mean_ ? 1 : 0;
    teams.buffers[LossArgs::kLabels] = buffer_of(labels);
    teams.buffers[LossArgs::kEach] = buffer_of(each);
    teams.buffers[LossArgs::kDivisor] = divisor;
    if (has_labels_) teams.buffers[LossArgs::kFault] = fault_flag(call_);
    launch(call_, instance("ClassifyRows", type_name(type_), teams.ports), teams.grid, args, teams.buffers);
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

std::span<const tops_kernel> cross_entropy_kernels() { return kKernels; }

}  // namespace tops::gpu
