// A metric as the kernels know it.
#pragma once

#include <string>

#include "backends/common/metric_call.h"

namespace tops::gpu {

struct Metric {
  // The metric of a call. `result` is the type of its values.
  static Metric of(Call call, const tops_operand& x, const tops_operand& y, tops_dtype result);
  // The plain sum.
  static Metric total(tops_dtype working_type);

  int64_t lane_bytes() const { return element_size(working_type); }
  bool counts_bits() const { return id == formula::MetricId::BitHamming; }

  const char* name;  // of its struct in formula/metrics.h
  int sums;
  bool rescales;
  bool gradient_reads_sums;
  bool is_costly;  // whether a step is so long that nothing is gained by unrolling it
  formula::MetricId id = {};
  bool larger_is_better = false;
  tops_dtype working_type = TOPS_DTYPE_NONE;
  double parameter = 0;
};

// Writes the gradients of a counting metric, and returns false for any other.
bool write_zero_gradients(Call call, const Metric& metric);

}  // namespace tops::gpu
