// Size arithmetic that fails instead of wrapping.
#pragma once

#include <cstdint>

#include "base/error.h"

namespace tops {

// `what` completes "... overflows 64 bits".
inline int64_t checked_add(int64_t a, int64_t b, const char* what) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail(TOPS_ERROR_SHAPE, what, " overflows 64 bits");
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b, const char* what) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail(TOPS_ERROR_SHAPE, what, " overflows 64 bits");
  return product;
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + static_cast<int64_t>(a % b != 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace tops
