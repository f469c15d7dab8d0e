#include "ops/fourier/geometry/factors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/checked.h"

namespace tops {

Radices radices_of(int64_t length, int max_bits) {
  Radices radices;
  int bits = std::countr_zero(static_cast<uint64_t>(length));
  radices.rest = length >> bits;
  for (int prime = 3; prime <= kMaxRadix && radices.rest > 1; prime += 2) {
    for (; radices.rest % prime == 0; radices.rest /= prime) radices.at[radices.count++] = prime;
  }
  for (int left = (bits + max_bits - 1) / max_bits; left > 0; --left) {
    radices.at[radices.count++] = 1 << (bits / left);
    bits -= bits / left;
  }
  return radices;
}

int64_t convolution_length(int64_t length, int64_t multiple) {
  const int64_t least = ceil_div(2 * length - 1, multiple);
  int64_t best = INT64_MAX;
  // More odd factors would save little of the length, and take more passes.
  for (const int64_t odd : {1, 3, 5, 9, 15, 25, 27, 45, 75}) {
    const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(least, odd))));
    best = std::min(best, odd * power);
  }
  return best * multiple;
}

std::array<double, 2> quarter_turn_over(int64_t n) {
  constexpr double kHigh = std::numbers::pi / 2;
  constexpr double kLow = 0x1.1a62633145c07p-54;
  const auto divisor = static_cast<double>(n);
  const double high = kHigh / divisor;
  return {high, (std::fma(-high, divisor, kHigh) + kLow) / divisor};
}

}  // namespace tops
