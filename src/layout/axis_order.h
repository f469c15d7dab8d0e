// Layouts that have no gaps, but are not row-major.
#pragma once

#include <algorithm>
#include <utility>

#include "base/dims.h"

namespace tops {

// Strides with no gaps for `shape`, whose axes lie in this order, from the outermost to the innermost.
inline Dims strides_in_order(const Dims& order, const Dims& shape) {
  Dims strides = order;
  int64_t stride = 1;
  for (int i = order.rank() - 1; i >= 0; --i) {
    const auto axis = static_cast<int>(order[i]);
    strides[axis] = std::exchange(stride, stride * std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

}  // namespace tops
