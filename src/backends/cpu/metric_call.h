// What the attributes and types of a distance, cdist or search call ask for.
#pragma once

#include <cmath>

#include "backends/cpu/formulas.h"
#include "base/call.h"

namespace tops::cpu {

struct MetricCall {
  formula::MetricId id;
  double parameter;
  tops_dtype working_type;  // float32 or float64
};

// `result` is the output or its gradient.
inline MetricCall metric_call(Call call, const tops_operand& x, const tops_operand& y, tops_dtype result) {
  using formula::MetricId;
  auto id = static_cast<MetricId>(call.attr("metric").integer);
  const double parameter = call.attr(id == MetricId::Minkowski ? "p" : "eps").real;
  if (id == MetricId::Minkowski && parameter == 1) id = MetricId::Manhattan;
  if (id == MetricId::Minkowski && parameter == 2) id = MetricId::Euclidean;
  if (id == MetricId::Minkowski && std::isinf(parameter)) id = MetricId::Chebyshev;
  return {id, parameter, holding_float(holding_float(x.dtype, y.dtype), result)};
}

}  // namespace tops::cpu
