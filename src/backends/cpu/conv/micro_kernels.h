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

// Which channels of x column n of a result takes: the same as every other column, only channel n, or each of
// its slim group's.
enum class Kind { Dense, Depthwise, Slim };

// One chain of the terms of some results, against some panels. It is summed from 0, and added to the sums so
// far.
template <class T> struct Pass {
  Kind kind = Kind::Dense;
  int64_t group_size = 0;  // of a slim pass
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
