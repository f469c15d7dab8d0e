#include "backends/gpu/gemm/metric.h"

#include "backends/gpu/elementwise/driver.h"

namespace tops::gpu {
namespace {

using formula::MetricId;

// In the order of MetricId.
constexpr std::array kMetrics = {TOPS_METRIC(Dot),
                                 TOPS_METRIC(Manhattan),
                                 TOPS_METRIC(Euclidean),
                                 TOPS_METRIC(SqEuclidean),
                                 TOPS_METRIC(Chebyshev),
                                 TOPS_METRIC(Minkowski),
                                 TOPS_METRIC(CosineSimilarity),
                                 TOPS_METRIC(CosineDistance),
                                 TOPS_METRIC(Jaccard),
                                 TOPS_METRIC(Hamming),
                                 TOPS_METRIC(BitHamming),
                                 TOPS_METRIC(Mismatches)};

// The usual p, which need no logarithm.
constexpr std::array<std::pair<double, Metric>, 5> kSimplePowers = {{{0.5, TOPS_METRIC(MinkowskiHalves<1>)},
                                                                     {1.5, TOPS_METRIC(MinkowskiHalves<3>)},
                                                                     {2.5, TOPS_METRIC(MinkowskiHalves<5>)},
                                                                     {3, TOPS_METRIC(MinkowskiHalves<6>)},
                                                                     {4, TOPS_METRIC(MinkowskiHalves<8>)}}};

Metric formula_for(const MetricCall& asked, tops_pass pass) {
  if (asked.id == MetricId::Chebyshev && pass == TOPS_BACKWARD) return TOPS_METRIC(ChebyshevTies);
  for (const auto& [power, metric] : kSimplePowers) {
    if (asked.id == MetricId::Minkowski && asked.parameter == power) return metric;
  }
  return kMetrics[static_cast<int>(asked.id)];
}

}  // namespace

Metric Metric::of(Call call, const tops_operand& x, const tops_operand& y, tops_dtype result) {
  const MetricCall asked = metric_call(call, x, y, result);
  Metric metric = formula_for(asked, call->pass);
  metric.id = asked.id;
  metric.larger_is_better = asked.larger_is_better();
  metric.parameter = asked.parameter;
  metric.working_type = asked.working_type;
  if (formula::counts(asked.id) && !(float64_holds(x) && float64_holds(y))) metric.working_type = kExactType;
  if (metric.counts_bits()) metric.working_type = TOPS_UINT64;
  return metric;
}

Metric Metric::dot(tops_dtype working_type) {
  return kMetrics[static_cast<int>(MetricId::Dot)].in(working_type);
}

bool write_zero_gradients(Call call, const Metric& metric) {
  if (!formula::counts(metric.id)) return false;
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (const tops_operand* gradient = call.input_grad(slot)) fill(call, *gradient, 0);
  }
  return true;
}

}  // namespace tops::gpu
