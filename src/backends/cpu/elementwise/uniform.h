// The numbers of random_uniform, for a kernel that draws its own.
#pragma once

#include <cstdint>

namespace tops::cpu {

inline constexpr int64_t kMaxDraws = 1024;

// Draws `count` numbers in [0, 1), and at most kMaxDraws, from a position in the stream on.
void draw_floats(float* to, uint64_t seed, uint64_t counter, uint64_t position, int64_t count);

}  // namespace tops::cpu
