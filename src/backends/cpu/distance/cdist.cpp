// cdist: a GEMM with the metric's kernel.
#include "backends/common/cdist_call.h"
#include "backends/cpu/distance/distance.h"
#include "backends/cpu/distance/lane_batch.h"
#include "backends/cpu/distance/metric_kernels.h"
#include "backends/cpu/gemm/driver.h"

namespace tops::cpu::distance {
namespace {

template <class T> void cdist(Call call, const Problem& problem) {
  const auto make = [&](Scratch& scratch) { return make_metric_kernel<T>(problem, scratch); };
  gemm::run<T>(call, problem, make, {Rows::along_last_axis(*call.output()), cdist_batches(*call.output())});
}

}  // namespace

void cdist_forward(Call call) {
  const Problem problem = Problem::of_cdist(call);
  if (run_batch_in_lanes(call, problem)) return;
  (problem.compute == TOPS_FLOAT64 ? cdist<double> : cdist<float>)(call, problem);
}

}  // namespace tops::cpu::distance
