// The test problems of quantize, dequantize and quantized_matmul.
#pragma once

#include "conformance/reference.h"
#include "conformance/references/block_formats.h"

namespace tops::conformance {

struct QuantisedProduct {
  enum Slot : size_t { kX, kBlocks, kBias, kScales };
};

inline int64_t ceil_quotient(int64_t a, int64_t b) { return a == 0 ? 0 : (a - 1) / b + 1; }

inline Shape with_last(Shape shape, int64_t extent) {
  shape.back() = extent;
  return shape;
}

// x is [batch..., width], and `weights` is [rows, width].
Problem quantised_product_problem(const BlockFormat& format, const Shape& weights, Shape batch,
                                  tops_dtype type, Random& random);

void add_quantize_problems(Plan& plan);
void add_dequantize_problems(Plan& plan);
void add_quantised_product_problems(Plan& plan);

}  // namespace tops::conformance
