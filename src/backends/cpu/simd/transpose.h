// Transposes, by squares that are turned over in registers.
#pragma once

#include "backends/cpu/simd/gather.h"

namespace tops::cpu {

// The side of the smallest square, for elements of that size.
constexpr int64_t min_transposed_side(int size) { return size == 8 ? 2 : 4; }

// As `transfer` within one type, where `to` has contiguous rows and `from` has contiguous columns. Neither
// extent may be below the smallest square's.
void transpose(Matrix to, Matrix from, int64_t rows, int64_t cols);

}  // namespace tops::cpu
