#include "backends/cpu/simd/tile_transfer.h"

#include <utility>

#include "backends/cpu/simd/bytes.h"

namespace tops::cpu {

// With AVX2 the general squares of transpose.h make row-major convolutions up to 30% slower than these do.
#ifdef TOPS_AVX2
namespace {

constexpr int64_t kSide = 8;

// AVX2's shuffles are fast only within each half of a vector. So the loads bring rows n and n + 4 together,
// and each half is then a square of 4 by 4.
TOPS_INLINE void transpose_square(float* to, int64_t to_stride, const float* from, int64_t from_stride) {
#pragma GCC unroll 2
  for (int64_t half = 0; half < kSide; half += 4) {
    const auto pair = [&](int64_t n) {
      return _mm256_loadu2_m128(from + (n + 4) * from_stride + half, from + n * from_stride + half);
    };
    const __m256 low_01 = _mm256_unpacklo_ps(pair(0), pair(1));
    const __m256 high_01 = _mm256_unpackhi_ps(pair(0), pair(1));
    const __m256 low_23 = _mm256_unpacklo_ps(pair(2), pair(3));
    const __m256 high_23 = _mm256_unpackhi_ps(pair(2), pair(3));
    _mm256_storeu_ps(to + half * to_stride, _mm256_shuffle_ps(low_01, low_23, 0x44));
    _mm256_storeu_ps(to + (half + 1) * to_stride, _mm256_shuffle_ps(low_01, low_23, 0xee));
    _mm256_storeu_ps(to + (half + 2) * to_stride, _mm256_shuffle_ps(high_01, high_23, 0x44));
    _mm256_storeu_ps(to + (half + 3) * to_stride, _mm256_shuffle_ps(high_01, high_23, 0xee));
  }
}

// It goes along the longer side, on which one operand has runs that the processor prefetches. The last square
// of a row or column overlaps the one before it.
void transpose(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  const bool is_wide = cols > rows;
  const auto [across, along] = std::minmax(rows, cols);
  for (int64_t outer = 0; outer < across; outer += kSide) {
    const int64_t band = std::min(outer, across - kSide);
    for (int64_t inner = 0; inner < along; inner += kSide) {
      const int64_t at = std::min(inner, along - kSide);
      const int64_t row = is_wide ? band : at;
      const int64_t col = is_wide ? at : band;
      transpose_square(reinterpret_cast<float*>(to.data) + row * to.row_stride + col, to.row_stride,
                       reinterpret_cast<const float*>(from.data) + col * from.col_stride + row,
                       from.col_stride);
    }
  }
}

}  // namespace
#endif

void transfer_tile(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  if (cols == 1 || (to.col_stride != 1 && to.row_stride == 1)) {
    to = to.transposed();
    from = from.transposed();
    std::swap(rows, cols);
  }
  if (to.is_flat(rows, cols) && from.is_flat(rows, cols)) {
    return transfer(row_major(to.data, to.dtype, rows * cols), row_major(from.data, from.dtype, rows * cols),
                    1, rows * cols);
  }
#ifdef TOPS_AVX2
  const bool transposes = to.col_stride == 1 && from.row_stride == 1 && from.col_stride != 1;
  if (transposes && std::min(rows, cols) >= kSide && to.dtype == TOPS_FLOAT32 && from.dtype == TOPS_FLOAT32)
    return transpose(to, from, rows, cols);
#endif
  // A transpose writes a part of a cache line in each row. Many long rows would evict each other's lines.
  const int64_t band = from.col_stride != 1 && cols > rows ? std::max(Vec<float>::kLanes, 8) : rows;
  for (int64_t row = 0, height = 0; row < rows; row += height) {
    height = rows - row < 2 * band ? rows - row : band;
    transfer(to.at(row, 0), from.at(row, 0), height, cols);
  }
}

}  // namespace tops::cpu
