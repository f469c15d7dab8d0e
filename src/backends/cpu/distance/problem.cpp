#include "backends/cpu/gemm/problem.h"

#include "backends/common/metric_call.h"

namespace tops::cpu::pairs {

namespace {

Problem problem_of(Call call, const tops_operand& x, const tops_operand& y,
                   Rows (*slices)(Call, const tops_operand&)) {
  const tops_dtype result = pair_result_type(call, x, y);
  const MetricCall metric = metric_call(call, x, y, result);
  return {slices(call, x),
          slices(call, y),
          metric.id,
          metric.parameter,
          metric.working_type,
          result,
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

Problem Problem::of_dot(const Rows& x, const Rows& y, tops_dtype compute) {
  return {x, y, MetricId::Dot, 0, compute, compute, -1};
}

bool Problem::is_cosine() const {
  return metric == MetricId::CosineSimilarity || metric == MetricId::CosineDistance;
}

bool Problem::is_bilinear() const {
  return metric == MetricId::Dot || metric == MetricId::Euclidean || metric == MetricId::SqEuclidean ||
         is_cosine();
}

}  // namespace tops::cpu::pairs
