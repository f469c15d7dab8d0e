// This folder launches the reductions and scans. Its entry point is reduce(), which plans the launches that
// reduce each slice of one or two operands by a metric (see gemm/metric.h).
//
//   reductions.cpp   the ops that reduce one operand
//   scan.h           running sums and products
//
// A reduction of one operand can pass a scalar as y. This is how max is computed:
//
//   reduce(call, TOPS_METRIC(Extreme<true>).in(type),
//          {asked.x, scalar_operand(zero), asked.shape, asked.axes}, asked.result);
#pragma once

#include <vector>

#include "backends/gpu/gemm/metric.h"
#include "layout/axes.h"

namespace tops::gpu {

struct Slices {
  const tops_operand& x;
  const tops_operand& y;
  Dims shape;  // to which both broadcast
  AxisSet axes;
};

// `out` has the reduced shape, with or without the reduced axes.
void reduce(Call call, const Metric& metric, const Slices& slices, const tops_operand& out);

// A new tensor with kStatistics lanes for each slice, in row-major order.
const tops_operand* find_statistics(Call call, const Metric& metric, const Slices& slices);

// Each of those lanes, at the shape of the slices.
std::vector<View> broadcast_statistics(const tops_operand& statistics, const Slices& slices);

void sum(Call call, const tops_operand& out, const tops_operand& x, AxisSet axes);

}  // namespace tops::gpu
