// This folder holds the ops on quantised weights. docs/internals/quantised-products.md describes the product.
//
//   quantize.cpp      floats to blocks
//   dequantize.cpp    blocks to floats
//   panels.h          blocks, repacked so that each lane has a row
//   activations.h     rows of x, rounded to 8 bits
//   dots.h            the integer dot products of those two
//   micro_kernels.h   the loops around them, which decode the blocks
//   config.h          the table of micro-kernels
//   driver.h          tasks, chunks and prefetching
//   matmul.h          the op
#pragma once

#include <span>

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/quantised/config.h"

namespace tops::cpu::quantised {

// A constant's panels, or else null, and the plain elements from which each is packed as it is needed.
struct Packed {
  gemm::Rows plain;
  const std::byte* panels;
};

// One quantised matrix, and the way to its product's output.
struct Factor {
  int64_t panel_count() const { return ceil_div(blocks.plain.count(), kPanelColumns); }

  BlockFormat format;
  const Config* config;
  Packed blocks;
  // For a plain format: [rows, groups], where a group is `group_runs` runs. Zero points may be null.
  const Packed* scales;
  const Packed* zero_points;
  int64_t group_runs;  // in any other format, a whole row
  const gemm::Epilogue<float>* epilogue;
};

// Multiplies x by the transpose of each factor. They share the work of rounding x, so only the first may be
// of a plain format, and then only alone.
void multiply(Call call, const gemm::Rows& x, std::span<const Factor* const> factors);

}  // namespace tops::cpu::quantised
