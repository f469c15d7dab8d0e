#include "backends/cpu/simd/gather.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu {
namespace {

// Pure moves go by element size: T is an unsigned integer that stands for every type of its size.
template <class T> struct Strided {
  T* data;
  int64_t row_stride;
  int64_t col_stride;

  explicit Strided(Matrix m)
      : data(reinterpret_cast<T*>(m.data)), row_stride(m.row_stride), col_stride(m.col_stride) {}
  T* at(int64_t row, int64_t col = 0) const { return data + row * row_stride + col * col_stride; }
};

// The side of a square that is transposed in registers. Only AVX-512 zips wide vectors in one instruction.
template <class T> constexpr int side_of() {
  const int bytes = sizeof(T) == 1 || (sizeof(T) == 2 && Vec<T>::kLanes < 32) ? 16 : sizeof(Vec<T>);
  return std::min<int>(bytes / sizeof(T), 16);
}

template <class T>
TOPS_INLINE void transpose_square(T* to, int64_t to_stride, const T* from, int64_t from_stride) {
  constexpr int kSide = side_of<T>();
  constexpr int64_t kRunsAhead = 16;
  using Line = Native<T, kSide>;
  Line lines[kSide];  // NOLINT(modernize-avoid-c-arrays): std::array would drop the vector attribute
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    std::memcpy(&lines[i], from + i * from_stride, sizeof(Line));
    // The runs are too short for the hardware to prefetch.
    prefetch(from + i * from_stride, 1, kRunsAhead * from_stride * static_cast<int64_t>(sizeof(T)));
  }
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    Line zipped[kSide];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      zipped[2 * i] = shuffle<Zip<0>>(lines[i], lines[i + kSide / 2]);
      zipped[2 * i + 1] = shuffle<Zip<1>>(lines[i], lines[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) lines[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) std::memcpy(to + i * to_stride, &lines[i], sizeof(Line));
}

// The last square of a row or column overlaps the one before it, so no edge is left to scalar code.
template <class T> void transpose(Strided<T> to, Strided<T> from, int64_t rows, int64_t cols) {
  constexpr int kSide = side_of<T>();
  for (int64_t c = 0; c < cols; c += kSide) {
    const int64_t col = std::min(c, cols - kSide);
    for (int64_t r = 0; r < rows; r += kSide) {
      const int64_t row = std::min(r, rows - kSide);
      transpose_square(to.at(row, col), to.row_stride, from.at(row, col), from.col_stride);
    }
  }
}

// With the stride a constant, the compiler turns these into shuffles.
template <int Stride, class T>
[[gnu::noinline]] void gather_row(T* __restrict to, const T* __restrict from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * Stride];
}

template <int Channels, class T>
[[gnu::noinline]] void interleave(T* __restrict to, const T* __restrict from, int64_t plane, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    for (int c = 0; c < Channels; ++c) to[i * Channels + c] = from[c * plane + i];
  }
}

template <class T> auto row_gatherer(int64_t stride) -> void (*)(T*, const T*, int64_t) {
  constexpr std::array kByStride = {gather_row<-1, T>, gather_row<0, T>, gather_row<1, T>,
                                    gather_row<2, T>,  gather_row<3, T>, gather_row<4, T>};
  return stride >= -1 && stride + 1 < std::ssize(kByStride) ? kByStride[stride + 1] : nullptr;
}

template <class T> void copy_one_by_one(Strided<T> to, Strided<T> from, int64_t rows, int64_t cols) {
  for (int64_t row = 0; row < rows; ++row) {
    T* target = to.at(row);
    const T* source = from.at(row);
#pragma GCC unroll 4
    for (int64_t col = 0; col < cols; ++col) target[col * to.col_stride] = source[col * from.col_stride];
  }
}

// Rows shorter than this are not worth a loop of their own.
constexpr int64_t kShortRow = 8;

template <class T> void copy_elements(Matrix to_matrix, Matrix from_matrix, int64_t rows, int64_t cols) {
  const Strided<T> to(to_matrix);
  const Strided<T> from(from_matrix);
  const bool transposes = to.col_stride == 1 && from.row_stride == 1 && std::abs(from.col_stride) > 1;
  if (transposes && rows >= side_of<T>() && cols >= side_of<T>()) return transpose(to, from, rows, cols);
  if (transposes && to.row_stride == cols && cols >= 2 && cols <= 4) {
    constexpr std::array kByChannels = {interleave<2, T>, interleave<3, T>, interleave<4, T>};
    return kByChannels[cols - 2](to.data, from.data, from.col_stride, rows);
  }
  if (cols < kShortRow && rows > cols) {
    return copy_elements<T>(to_matrix.transposed(), from_matrix.transposed(), cols, rows);
  }
  if (to.col_stride == 1 && from.col_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      copy_bytes(reinterpret_cast<std::byte*>(to.at(row)), reinterpret_cast<std::byte*>(from.at(row)),
                 cols * sizeof(T));
    }
  } else if (const auto gather = row_gatherer<T>(from.col_stride); gather != nullptr && to.col_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) gather(to.at(row), from.at(row), cols);
  } else {
    copy_one_by_one(to, from, rows, cols);
  }
}

void copy_matrix(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  constexpr std::array kBySize = {copy_elements<uint8_t>, copy_elements<uint16_t>, copy_elements<uint32_t>,
                                  copy_elements<uint64_t>};
  const auto size = static_cast<unsigned>(element_size(to.dtype));
  kBySize[std::countr_zero(size)](to, from, rows, cols);
}

// Whether the matrix has contiguous runs that are long enough for the conversion loops.
bool has_runs(Matrix m, int64_t rows, int64_t cols) {
  return m.is_flat(rows, cols) || (m.col_stride == 1 && cols >= kBlock);
}

void convert_runs(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  if (to.is_flat(rows, cols) && from.is_flat(rows, cols)) {
    return convert(to.data, to.dtype, from.data, from.dtype, rows * cols);
  }
  for (int64_t row = 0; row < rows; ++row)
    convert(to.at(row, 0).data, to.dtype, from.at(row, 0).data, from.dtype, cols);
}

// Copies and converts in separate steps, a piece at a time. A buffer stands between them, on the side that
// has no long runs.
[[gnu::noinline]] void transfer_in_steps(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  // Exact numbers exist only in tiles, whose rows are contiguous.
  const bool gathers = !has_runs(from, rows, cols) && from.dtype != kExactType;
  if (!gathers && to.dtype == kExactType) return convert_runs(to, from, rows, cols);

  alignas(kCacheLine) std::array<std::byte, 8192> buffer;
  const tops_dtype dtype = gathers ? from.dtype : to.dtype;
  const int64_t capacity = std::ssize(buffer) / element_size(dtype);
  const int64_t min_rows =
      std::abs(from.row_stride) < std::abs(from.col_stride) ? std::min<int64_t>(rows, 16) : 1;
  const int64_t piece_cols = std::min(cols, capacity / min_rows / kBlock * kBlock);
  const int64_t piece_rows = capacity / piece_cols;
  for (int64_t col = 0; col < cols; col += piece_cols) {
    const int64_t width = std::min(piece_cols, cols - col);
    const Matrix piece = row_major(buffer.data(), dtype, width);
    for (int64_t row = 0; row < rows; row += piece_rows) {
      const int64_t height = std::min(piece_rows, rows - row);
      (gathers ? copy_matrix : convert_runs)(piece, from.at(row, col), height, width);
      transfer(to.at(row, col), piece, height, width);
    }
  }
}

}  // namespace

void transfer(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  if (rows == 0 || cols == 0) return;
  if (to.dtype == from.dtype) return copy_matrix(to, from, rows, cols);
  if (has_runs(to, rows, cols) && has_runs(from, rows, cols)) return convert_runs(to, from, rows, cols);
  transfer_in_steps(to, from, rows, cols);
}

}  // namespace tops::cpu
