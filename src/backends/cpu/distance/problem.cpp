#include "backends/cpu/distance/problem.h"

#include "backends/common/cdist_call.h"
#include "backends/common/metric_call.h"

namespace tops::cpu::distance {

namespace {

Problem problem_of(Call call, const tops_operand& x, const tops_operand& y,
                   Rows (*slices)(Call, const tops_operand&)) {
  const tops_dtype result = pair_result_type(call, x, y);
  const MetricCall metric = metric_call(call, x, y, result);
  return {{slices(call, x), slices(call, y)},      metric.id, metric.parameter, metric.working_type, result,
          metric.larger_is_better() ? -1.0F : 1.0F};
}

}  // namespace

Problem Problem::of_cdist(Call call) {
  return problem_of(call, *call.input(0), *call.input(1), cdist_slices);
}

Problem Problem::of_search(Call call) {
  return problem_of(call, *call.input(0), *call.input(call.input(1) != nullptr ? 1 : 0),
                    [](Call, const tops_operand& rows) { return Rows::along_last_axis(rows); });
}

Rows cdist_slices(Call call, const tops_operand& x) {
  if (call.find_attr("axes") == nullptr && call.find_attr("batch_axes") == nullptr)
    return Rows::along_last_axis(x);
  CdistOperand operand(call, x);
  return {*operand.view.operand(), operand.slice_axes};
}

bool Problem::is_cosine() const {
  return metric == MetricId::CosineSimilarity || metric == MetricId::CosineDistance;
}

bool Problem::is_bilinear() const {
  return metric == MetricId::Dot || metric == MetricId::Euclidean || metric == MetricId::SqEuclidean ||
         is_cosine();
}

}  // namespace tops::cpu::distance
