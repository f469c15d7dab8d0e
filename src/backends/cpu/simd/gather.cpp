#include "backends/cpu/simd/gather.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/convert.h"
#include "backends/cpu/simd/transpose.h"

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

// Each row is two moves of `Lanes` elements, which overlap as much as they must.
template <class T, int Lanes = kCacheLine / sizeof(T)>
void copy_short_rows(Strided<T> to, Strided<T> from, int64_t rows, int64_t cols) {
  if constexpr (Lanes > 1) {
    if (cols < Lanes) return copy_short_rows<T, Lanes / 2>(to, from, rows, cols);
  }
  using Part = std::array<T, Lanes>;
  const int64_t second = cols - Lanes;
  if (from.col_stride == 0) {
    for (int64_t row = 0; row < rows; ++row) {
      const Native<T, Lanes> repeated = Native<T, Lanes>{} + *from.at(row);
      for (const int64_t col : {int64_t{0}, second}) std::memcpy(to.at(row) + col, &repeated, sizeof(Part));
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (const int64_t col : {int64_t{0}, second})
      std::memcpy(to.at(row) + col, from.at(row) + col, sizeof(Part));
  }
}

// Strided rows shorter than this are not worth a loop of their own.
constexpr int64_t kShortRow = 8;

template <class T> void copy_elements(Matrix to_matrix, Matrix from_matrix, int64_t rows, int64_t cols) {
  const Strided<T> to(to_matrix);
  const Strided<T> from(from_matrix);
  const auto by_columns = [&] {
    copy_elements<T>(to_matrix.transposed(), from_matrix.transposed(), cols, rows);
  };
  const bool transposes = to.col_stride == 1 && from.row_stride == 1 && std::abs(from.col_stride) > 1;
  if (transposes && to.row_stride == cols && cols >= 2 && cols <= 4 && rows >= Vec<T>::kLanes) {
    constexpr std::array kByChannels = {interleave<2, T>, interleave<3, T>, interleave<4, T>};
    return kByChannels[cols - 2](to.data, from.data, from.col_stride, rows);
  }
  const auto gather = to.col_stride == 1 ? row_gatherer<T>(from.col_stride) : nullptr;
  if (transposes && std::min(rows, cols) >= min_transposed_side(sizeof(T)) &&
      (gather == nullptr || cols < Vec<T>::kLanes))
    return transpose(to_matrix, from_matrix, rows, cols);
  const bool has_runs = to.col_stride == 1 && (from.col_stride == 0 || from.col_stride == 1) && cols > 1;
  if (has_runs && cols * sizeof(T) <= 2 * kCacheLine) return copy_short_rows(to, from, rows, cols);
  if (cols < kShortRow && rows > cols) return by_columns();
  if (has_runs && from.col_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      copy_bytes(reinterpret_cast<std::byte*>(to.at(row)), reinterpret_cast<std::byte*>(from.at(row)),
                 cols * sizeof(T));
    }
  } else if (gather != nullptr) {
    for (int64_t row = 0; row < rows; ++row) gather(to.at(row), from.at(row), cols);
  } else {
    copy_one_by_one(to, from, rows, cols);
  }
}

void copy_matrix(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  constexpr std::array kBySize = {copy_elements<uint8_t>, copy_elements<uint16_t>, copy_elements<uint32_t>,
                                  copy_elements<uint64_t>};
  const auto copy = kBySize[size_index(to.dtype)];
  if (to.is_flat(rows, cols) && from.is_flat(rows, cols))
    return copy(row_major(to.data, to.dtype, 0), row_major(from.data, to.dtype, 0), 1, rows * cols);
  copy(to, from, rows, cols);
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
  const int64_t min_rows = std::abs(from.row_stride) < std::abs(from.col_stride)
                               ? std::min<int64_t>(rows, kCacheLine / element_size(dtype))
                               : 1;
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
  if (to.col_stride != 1 && to.row_stride == 1 && rows > 1) {
    to = to.transposed();
    from = from.transposed();
    std::swap(rows, cols);
  }
  if (to.dtype == from.dtype) return copy_matrix(to, from, rows, cols);
  if (has_runs(to, rows, cols) && has_runs(from, rows, cols)) return convert_runs(to, from, rows, cols);
  transfer_in_steps(to, from, rows, cols);
}

}  // namespace tops::cpu
