// A GEMM that packs nothing, for products that are small or narrow, for stacks of
// them, and for wide integers. It has the order of summation of fold.h, and so the bits of the other kernels.
#pragma once

#include "ops/gemm/geometry/product.h"

namespace tops::cpu::gemm {

// Whether it is faster than the packed kernels, for a product that they take.
bool prefers_direct(const RowProduct& product, tops_dtype compute);

// `compute` is float32, float64 or the integer type of the result. The factors' plain elements must be there.
void multiply_directly(Call call, RowProduct product, tops_dtype compute);

}  // namespace tops::cpu::gemm
