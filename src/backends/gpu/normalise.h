// The rows of a softmax, a norm or a loss, as their kernels take them.
#pragma once

#include "backends/gpu/variants.h"
#include "layout/axes.h"

namespace tops::gpu {

struct TeamRows {
  // In the order of NormArgs, all of one shape.
  using Views = std::array<View, NormArgs::kOperands>;

  // A row lies along `axes`.
  TeamRows(const Dims& shape, AxisSet axes, Views& views);

  NormArgs args = {};
  BufferList buffers;
  std::string ports;
  Grid grid = {};
};

}  // namespace tops::gpu
