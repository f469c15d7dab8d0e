// The micro-kernels of convolution. A row of a tile is a pixel, and its lanes are output channels.
#pragma once

#include "backends/cpu/conv/regions.h"
#include "backends/cpu/gemm/epilogue.h"

namespace tops::cpu::conv {

using gemm::kPanelColumns;
using gemm::kTileRows;
using gemm::Strided;

// The most terms that are summed from first to last. Their roundings are most of a result's error bound.
inline constexpr int64_t kChainTerms = 256;

// One chain of the terms of some results, against some panels. It is summed from 0, and added to the sums so
// far.
template <class T> struct Pass {
  // Column n of a depthwise result takes channel n of x. In a dense one, every column takes the same terms.
  bool is_depthwise = false;
  int64_t group_size =
      1;  // of a depthwise pass. If it is more, column n takes each channel of its slim group.
  const T* x = nullptr;
  const int64_t* offsets = nullptr;  // of each row in x
  std::span<const Segment> segments = {};
  const T* filters = nullptr;
  int64_t panel_size = 0;

  // A row for each offset, padded to whole vectors. It is read if the pass accumulates.
  Strided<T> sums = {};
  bool accumulates = false;

  // If there is one, the pass ends in it, and the sums are left in any state.
  const gemm::Epilogue<T>* epilogue = nullptr;
  typename gemm::Epilogue<T>::Target target = {};
  const int64_t* numbers = nullptr;  // of each row in the output
  int64_t first_column = 0;
  bool is_exact = true;  // as the epilogue says

  // Each tile prefetches a share of the filters that come next, which lie as these do, and moves this on.
  gemm::Prefetch next_filters = {};
  int64_t share = 0;  // in bytes
  // And with each panel, so many cache lines of the next tile's input, from so many bytes past each row's.
  int64_t next_lines = 0;
  int64_t next_input = 0;
};

template <class T> void run_pass(Pass<T>& pass, Range rows, int64_t columns);

}  // namespace tops::cpu::conv
