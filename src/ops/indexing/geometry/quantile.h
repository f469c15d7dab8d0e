// The check of quantile's q, which inference makes of a scalar and the CPU of a tensor.
#pragma once

#include "base/call.h"

namespace tops {

inline void check_quantile(double q) {
  if (!(q >= 0 && q <= 1)) fail(TOPS_ERROR_ARGUMENT, "q must be from 0 to 1, but is ", q);
}

}  // namespace tops
