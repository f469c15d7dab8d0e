// This folder holds convolution. docs/internals/network.md describes the methods.
//
//   conv.cpp              the kernels of conv and conv_transpose
//   layer.h               a product whose result is the features or the image, as an indirect GEMM
//   direct.cpp            one such layer, shared between the threads
//   stack.h               a few of them, depth-first
//   planar.h              the same product, with too few outputs in a group to fill a vector
//   winograd.h            Winograd's method, for a plan that allows it
//   weight_gradient.cpp   the product whose result is the weight
//   weight_sums.h         its loops
//   regions.h             which terms each result has
//   filters.h             the filters, packed into panels
//   micro_kernels.h       one register tile, dense or depthwise
//   channels_last.h       images in the layout that those read
//   non_finite.h          recomputes the results that came out as infinity or NaN
//
// Inside, every image is channels-last, and the order of each sum follows from the shapes alone. So a result
// has the same bits in every layout, which lets a plan choose the layout. A conv with a relu is:
//
//   const gemm::Stages stages = {.bias = gemm::Stages::vector(product.bias), .low = 0};
//   if (!convolve(call, product, TOPS_FLOAT32, stages)) ...  // something is not finite
#pragma once

#include "backends/cpu/gemm/epilogue.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

// These sum in `compute`, and take only the core's services from the call. They return false if a result may
// be infinite or NaN, and so may need to be repaired.

// The bias is that of the stages.
bool convolve(Call call, const ConvProduct& product, tops_dtype compute, const gemm::Stages& stages);

bool write_weight_gradient(Call call, const ConvProduct& product, tops_dtype compute);

// Whether a strided transpose is faster as a matmul whose columns are then added into the image. That takes
// no epilogue.
bool suits_col2im(const ConvProduct& product, tops_dtype compute);

// With its bias, and repaired.
void run_product(Call call, const ConvProduct& product, tops_dtype compute);

}  // namespace tops::cpu::conv
