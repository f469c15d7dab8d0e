// A 3x3 convolution by Winograd's method F(4x4, 3x3), for plans that allow TOPS_TRADE_WINOGRAD. It takes 36
// products for a tile of 4x4 results, where the direct kernel takes 144. docs/trades.md gives its error
// bound.
#pragma once

#include "backends/cpu/gemm/epilogue.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

// Whether the method applies, and is the faster. That depends on neither the batch nor the threads, so a
// sample has the same bits in any batch.
bool suits_winograd(const ConvProduct& product);

// As `convolve`, in float32.
bool convolve_by_winograd(Call call, const ConvProduct& product, const gemm::Stages& stages);

}  // namespace tops::cpu::conv
