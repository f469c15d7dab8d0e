// Copies between a tile of pixels and channels, and an image that is stored either way round.
#pragma once

#include "backends/cpu/simd/gather.h"

namespace tops::cpu {

// As `transfer`, but tuned for a tile that is in the cache.
void transfer_tile(Matrix to, Matrix from, int64_t rows, int64_t cols);

}  // namespace tops::cpu
