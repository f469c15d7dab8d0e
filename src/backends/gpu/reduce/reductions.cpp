// Reductions of one operand.
#include "backends/common/general_calls.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/reduce/driver.h"
// This needs the primitives that common/formulas.h brings.
#include "formula/statistics.h"

namespace tops::gpu {
namespace {

struct Statistic {
  Metric metric;
  Metric centre = {};       // if it has a name
  Metric of_integers = {};  // likewise
};

template <class M> constexpr Statistic describe_statistic(const char* name, const char* centre) {
  if constexpr (int{M::kY} == formula::kCentreAsY)
    return {describe_metric<M>(name), describe_metric<typename M::Centre>(centre)};
  return {describe_metric<M>(name)};
}

// A reduction that is ready to run: its centres have been found.
class Prepared {
 public:
  explicit Prepared(Call call) : asked(call), y_(&zero_) {
    const auto& statistic = *static_cast<const Statistic*>(call->data);
    const tops_dtype type = asked.accumulator();
    metric = (is_float(type) ? statistic.metric : statistic.of_integers).in(type);
    metric.parameter = asked.parameter;
    if (statistic.centre.name == nullptr) return;
    const tops_operand* centres = call.temporary(type, reduced_shape(asked.shape, asked.axes, true));
    reduce(call, statistic.centre.in(type), slices(), *centres);
    y_ = centres;
  }

  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;

  Slices slices() const { return {asked.x, *y_, asked.shape, asked.axes}; }

  StatisticCall asked;
  Metric metric;

 private:
  static constexpr double kZero = 0;
  tops_operand zero_ = scalar_operand(kZero);
  const tops_operand* y_;
};

void forward(Call call) {
  const Prepared prepared(call);
  reduce(call, prepared.metric, prepared.slices(), *call.output());
}

// The gradient is elementwise in the output's gradient, x, and their slice's centre and summary.
void backward(Call call) {
  const Prepared prepared(call);
  const Metric& metric = prepared.metric;
  const Slices slices = prepared.slices();
  View g = broadcast_reduced(*call.output_grad(), slices.axes, slices.shape);
  std::vector<const tops_operand*> inputs = {g.operand(), &slices.x, &slices.y};
  std::vector<View> summary;
  if (metric.gradient_reads_sums) {
    summary = broadcast_statistics(*find_statistics(call, metric, slices), slices);
    for (int n = 0; n < 3; ++n) inputs.push_back(summary[n].operand());
  }
  const char* sums = metric.gradient_reads_sums ? "Sums<V>{x[3], x[4], x[5]}" : "no_sums<V>()";
  map(call, {concat("x[0] * ", metric.name, "::slope(x[1], x[2], ", sums, ")"), metric.working_type},
      std::array{call.input_grad(0)}, inputs);
}

template <bool Greatest> void extreme(Call call) {
  const StatisticCall asked(call);
  const tops_dtype dtype = asked.x.dtype;
  const tops_dtype type = is_float(dtype) ? compute_float(dtype) : dtype == TOPS_UINT64 ? dtype : TOPS_INT64;
  const double zero = 0;
  reduce(call, (Greatest ? TOPS_METRIC(Extreme<true>) : TOPS_METRIC(Extreme<false>)).in(type),
         {asked.x, scalar_operand(zero), asked.shape, asked.axes}, asked.result);
}

template <bool Greatest> void arg_extreme(Call call) {
  const StatisticCall asked = in_index_order(call);
  View positions = iota_view(pick(asked.shape, asked.axes));
  positions = broadcast_reduced(*positions.operand(), ~asked.axes, asked.shape);
  const Metric metric = Greatest ? TOPS_METRIC(FirstExtreme<true>).in(kKeyType)
                                 : TOPS_METRIC(FirstExtreme<false>).in(kKeyTypeForLeast);
  reduce(call, metric, {asked.x, *positions.operand(), asked.shape, asked.axes}, asked.result);
}

#define TOPS_DESCRIBE(M, name) constexpr Statistic k##M = describe_statistic<formula::M>(#M, #M "::Centre");
TOPS_STATISTICS(TOPS_DESCRIBE)
#undef TOPS_DESCRIBE
constexpr Statistic kMean = {TOPS_METRIC(Mean)};
constexpr Statistic kSum = {TOPS_METRIC(Total), {}, TOPS_METRIC(Total)};
constexpr Statistic kProduct = {TOPS_METRIC(Product), {}, TOPS_METRIC(IntegerProduct)};

template <void (*... Passes)(Call)>
constexpr tops_kernel kernel_for(const char* op, const Statistic& statistic) {
  tops_kernel made = gpu_kernel<Passes...>(op);
  made.data = &statistic;
  return made;
}

#define TOPS_KERNEL(M, name) kernel_for<forward, backward>(name, k##M),
constexpr std::array kKernels = {TOPS_STATISTICS(TOPS_KERNEL) kernel_for<forward>("sum", kSum),
                                 kernel_for<forward>("mean", kMean),
                                 kernel_for<forward, backward>("prod", kProduct),
                                 gpu_kernel<extreme<true>>("max"),
                                 gpu_kernel<extreme<false>>("min"),
                                 gpu_kernel<arg_extreme<true>>("argmax"),
                                 gpu_kernel<arg_extreme<false>>("argmin")};
#undef TOPS_KERNEL

}  // namespace

void add_reduction(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
