// The operands of a GEMM, and the shape of the blocks in which it is computed.
#pragma once

#include "backends/cpu/gemm/rows.h"

namespace tops::cpu::gemm {

// kDtypeOf for float, double and int64_t, without the vector library that its header brings.
template <class T>
inline constexpr tops_dtype kNumberType = std::is_integral_v<T> ? TOPS_INT64
                                          : sizeof(T) == 4      ? TOPS_FLOAT32
                                                                : TOPS_FLOAT64;

// The most rows and columns of the output that are computed together: MC and NC, in the terms of BLIS.
struct BlockShape {
  int64_t rows;
  int64_t columns;
};
inline constexpr int64_t kMaxBlockRows = 384;

class PrepackedY;

// Both operands have the reduction along their rows. Rows of x are rows of the output, and rows of y are its
// columns.
struct Problem {
  // The length of the reduction: K.
  int64_t width() const { return x.width(); }
  // The work, in steps of the fold, with an allowance for each pair's epilogue.
  double terms() const {
    return static_cast<double>(x.count()) * static_cast<double>(y.count()) *
           static_cast<double>(width() + 16);
  }

  Rows x;
  Rows y;
  // Optional, for the dot product of floats. y's own elements may not be read then, so there must be more
  // than kFewRows rows of x, unless the kernel is that of make_prepacked_gemv.
  const PrepackedY* prepacked_y = nullptr;
};

}  // namespace tops::cpu::gemm
