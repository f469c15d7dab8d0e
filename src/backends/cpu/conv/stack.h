// Depth-first convolution: a few convs, each the only reader of the one before, computed a band of rows at a
// time. The results between them stay in each thread's cache, which pays where they are large beside the
// work, as around a depthwise conv. The bits are those of `convolve`.
#pragma once

#include "backends/cpu/conv/conv.h"

namespace tops::cpu::conv {

// Each product's result is the features, of float32 and of two spatial axes. Between two products, only its
// shape counts.
inline constexpr int kMaxStacked = 3;

// Whether the stack is faster than its products one by one. It reads only shapes.
bool suits_stack(Call call, std::span<const ConvProduct> products);

// Only the last stages may read another tensor, as a residual or in their tail. Returns as `convolve` does.
bool convolve_stack(Call call, std::span<const ConvProduct> products, std::span<const gemm::Stages> stages);

}  // namespace tops::cpu::conv
