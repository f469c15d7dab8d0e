// The micro-kernels of convolution. A row of a tile is a pixel, and its lanes are output channels.
#pragma once

#include "backends/cpu/conv/regions.h"
#include "backends/cpu/gemm/register_tile.h"

namespace tops::cpu::conv {

using gemm::for_each_tile;
using gemm::kPanelColumns;
using gemm::kTileRows;
using gemm::Prefetch;
using gemm::Strided;

// The most terms that are summed from first to last. Their roundings are most of a result's error bound.
inline constexpr int64_t kChainTerms = 256;

// Some terms of a few results. They are summed from 0, and then stored or added to the sums.
template <class T> struct Tile {
  const T* x;
  const int64_t* offsets;  // of each row in x
  int64_t rows;
  std::span<const Segment> segments;
  Strided<T> sums;
  bool accumulates;
};

// Against one panel, which is `columns` wide: a multiple of the vector's length, up to kPanelColumns.
template <class T> void dense_tile(const Tile<T>& tile, const T* panel, int64_t columns, Prefetch prefetch);

// Column n of the result takes channel n of x. The filters have a row for each tap.
template <class T> void depthwise_tile(const Tile<T>& tile, Strided<const T> filters, int64_t columns);

}  // namespace tops::cpu::conv
