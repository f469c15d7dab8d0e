// Which calls of vector_norm the CPU's kernel takes. The op's decomposition takes the others.
#pragma once

#include <limits>

namespace tops::cpu {

constexpr bool has_norm_kernel(double ord) {
  return ord == 1 || ord == 2 || ord == std::numeric_limits<double>::infinity();
}

}  // namespace tops::cpu
