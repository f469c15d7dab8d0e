// The distance between matching slices.
#include <vector>

#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/reduce/driver.h"
#include "layout/broadcast.h"

namespace tops::gpu {
namespace {

Slices slices_of(Call call, const tops_operand& x, const tops_operand& y) {
  Dims shape = shape_of(x);
  broadcast_with(shape, shape_of(y));
  return {x, y, shape, resolve_axes(call.find_attr("axes"), shape)};
}

void distance_forward(Call call) {
  const Slices given = slices_of(call, *call.input(0), *call.input(1));
  const Metric metric = Metric::of(call, given.x, given.y, call.output()->dtype);
  View x(given.x);
  View y(given.y);
  if (metric.counts_bits()) view_bits(x, y, given.axes, given.shape);
  reduce(call, metric, slices_of(call, *x.operand(), *y.operand()), *call.output());
}

// The gradient is elementwise in the output's gradient, x, y, and their slice's sums and units.
void distance_backward(Call call) {
  const Slices slices = slices_of(call, *call.input(0), *call.input(1));
  const Metric metric = Metric::of(call, slices.x, slices.y, call.output_grad()->dtype);
  if (write_zero_gradients(call, metric)) return;
  View g = broadcast_reduced(*call.output_grad(), slices.axes, slices.shape);
  const tops_operand parameter = scalar_operand(metric.parameter);
  std::vector<const tops_operand*> inputs = {g.operand(), &slices.x, &slices.y, &parameter};
  std::vector<View> statistics;
  if (metric.gradient_reads_sums) {
    statistics = broadcast_statistics(*find_statistics(call, metric, slices), slices);
    for (View& view : statistics) inputs.push_back(view.operand());
  }
  for (int slot = 0; slot < 2; ++slot) {
    if (call.input_grad(slot) == nullptr) continue;
    const char* pair = metric.gradient_reads_sums ? "Reduced<V>{{x[4], x[5], x[6]}, {x[7], x[8]}}"
                                                  : "unscaled(no_sums<V>())";
    const std::string slope =
        concat(instance("gradient_by", metric.name), "(", slot, ", x[1], x[2], ", pair, ", x[3])");
    map(call, {"x[0] * " + slope, metric.working_type}, std::array{call.input_grad(slot)}, inputs);
  }
}

constexpr std::array kKernels = {gpu_kernel<distance_forward, distance_backward>("distance")};

}  // namespace

void add_distance(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
