#include "backends/cpu/conv/micro_kernels.h"

namespace tops::cpu::conv {
namespace {

template <class T, int Rows, int Vectors> struct DenseTile {
  [[gnu::flatten]] static void run(const Tile<T>& tile, const T* panel, Prefetch ahead) {
    constexpr int64_t kWidth = int64_t{Vectors} * Vec<T>::kLanes;
    gemm::RegisterTile<T, Rows, Vectors> sums;
    const T* x[Rows];
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) x[r] = tile.x + tile.offsets[r];
    for (const Segment& segment : tile.segments) {
      const T* weights = panel + segment.term * kWidth;
      int64_t at = segment.offset;
      const auto add = [&](int64_t n) {
        sums.add(weights + n * kWidth, [&](int r, int /*v*/) { return Vec<T>(x[r][at + n]); });
      };
      TOPS_ROLLED for (const int64_t end = at + segment.count - 1; at < end; at += 2, weights += 2 * kWidth) {
        ahead.next();
        add(0);
        add(1);
      }
      if (segment.count % 2 != 0) add(0);
    }
    sums.write(tile.sums.data, tile.sums.row_stride, tile.accumulates);
  }
};

template <class T, int Rows, int Vectors>
TOPS_INLINE void depthwise_columns(const Tile<T>& tile, const T* const* x, Strided<const T> filters,
                                   int64_t column) {
  gemm::RegisterTile<T, Rows, Vectors> sums;
  for (const Segment& tap : tile.segments) {
    const int64_t at = tap.offset + column;
    sums.add(filters.row(tap.term) + column,
             [&](int r, int v) { return load(x[r] + at + v * Vec<T>::kLanes); });
  }
  sums.write(tile.sums.data + column, tile.sums.row_stride, tile.accumulates);
}

template <class T, int Rows>
[[gnu::flatten]] void depthwise(const Tile<T>& given, Strided<const T> filters, int64_t columns) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const Tile<T> tile = given;
  const T* x[Rows];
  TOPS_UNROLL for (int r = 0; r < Rows; ++r) x[r] = tile.x + tile.offsets[r];
  int64_t column = 0;
  for (; column + kLanes < columns; column += 2 * kLanes)
    depthwise_columns<T, Rows, 2>(tile, x, filters, column);
  if (column < columns) depthwise_columns<T, Rows, 1>(tile, x, filters, column);
}

}  // namespace

template <class T> void dense_tile(const Tile<T>& tile, const T* panel, int64_t columns, Prefetch prefetch) {
  static constexpr auto kKernels = gemm::tile_kernels<DenseTile, T>();
  kKernels.of(tile.rows, columns)(tile, panel, prefetch);
}

template <class T> void depthwise_tile(const Tile<T>& tile, Strided<const T> filters, int64_t columns) {
  static constexpr auto kKernels = []<int... N>(std::integer_sequence<int, N...>) {
    return std::array{depthwise<T, N + 1>...};
  }
  (std::make_integer_sequence<int, kTileRows>());
  kKernels[tile.rows - 1](tile, filters, columns);
}

template void dense_tile(const Tile<float>&, const float*, int64_t, Prefetch);
template void dense_tile(const Tile<double>&, const double*, int64_t, Prefetch);
template void depthwise_tile(const Tile<float>&, Strided<const float>, int64_t);
template void depthwise_tile(const Tile<double>&, Strided<const double>, int64_t);

}  // namespace tops::cpu::conv
