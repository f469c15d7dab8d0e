// Activations, rounded to 8 bits.
#pragma once

#include <array>
#include <cstdint>

namespace tops::cpu::quantised {

inline constexpr int kRunElements = 32;

// Consecutive activations of one row, as multiples of their largest magnitude divided by 127.
struct alignas(16) Run {
  std::array<int8_t, kRunElements> codes;
  float step;  // NaN if an activation is not finite
  // Minus the sum of the codes, and minus that of each half of them. With these a kernel takes out the
  // weights' zero, and adds their minimum.
  int32_t less_sum;
  std::array<int32_t, 2> less_half_sums;
};

// Rounds `count` runs, and puts them `stride` runs apart. For `paired` weights, whose bytes each hold two
// neighbours, every eight codes come in the order 0, 2, 4, 6, 1, 3, 5, 7.
void round_runs(Run* to, int64_t stride, const float* from, int64_t count, bool paired);

}  // namespace tops::cpu::quantised
