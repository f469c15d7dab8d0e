// What the host needs to know of a metric or a reduction's formula: its name in kernel source, and its
// traits.
#pragma once

#include <string>

#include "backends/common/metric_call.h"
#include "backends/gpu/variants.h"

namespace tops::gpu {

struct Metric {
  // The metric of a call. `result` is the type of its values.
  static Metric of(Call call, const tops_operand& x, const tops_operand& y, tops_dtype result);
  static Metric dot(tops_dtype working_type);
  Metric in(tops_dtype type) const {
    Metric typed = *this;
    typed.working_type = type;
    return typed;
  }

  int64_t lane_bytes() const { return gpu::lane_bytes(working_type); }
  bool counts_bits() const { return id == formula::MetricId::BitHamming; }

  const char* name;  // of its struct in formula/metrics.h or statistics.h
  int sums;
  bool rescales;
  bool gradient_reads_sums;
  bool is_costly;  // whether a step is so long that nothing is gained by unrolling it
  formula::MetricId id = {};
  bool larger_is_better = false;
  tops_dtype working_type = TOPS_DTYPE_NONE;
  double parameter = 0;
};

template <class M> constexpr Metric describe_metric(const char* name) {
  return {name, M::kSums, M::kRescales != 0, M::kGradientReadsSums != 0,
          std::is_same_v<M, formula::Minkowski>};
}

#define TOPS_METRIC(M) describe_metric<formula::M>(#M)

// Writes the gradients of a counting metric, and returns false for any other.
bool write_zero_gradients(Call call, const Metric& metric);

}  // namespace tops::gpu
