// The shape arithmetic of quantize, dequantize and quantized_matmul, which the ops and the backends share.
//
//   const QuantisedMatrix matrix = quantised_matrix(call, blocks, scales, zero_points);
//   if (is_plain(matrix.format)) {
//     const View scale = per_group(matrix, blocks, *scales);  // [..., rows, groups]
//   }
#pragma once

#include <array>

#include "base/call.h"

namespace tops {

// GGUF's formats, in the order of TOPS_BLOCK_FORMATS, and then the plain ones, whose bytes are only codes.
// clang-format off
enum class BlockFormat {
  Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, MXFP4, Int8, Uint8, Int4, Uint4
};
// clang-format on

constexpr bool is_plain(BlockFormat format) { return format >= BlockFormat::Int8; }

// For a plain format: whether its codes are in two's complement.
constexpr bool has_signed_codes(BlockFormat format) {
  return format == BlockFormat::Int8 || format == BlockFormat::Int4;
}

// A format stores `elements` weights in every `bytes` bytes.
struct BlockSize {
  const char* name;
  int elements;
  int bytes;
};

// clang-format off
inline constexpr std::array<BlockSize, 16> kBlockSizes = {{
    {"q8_0", 32, 34},   {"q4_0", 32, 18},   {"q4_1", 32, 20},   {"q5_0", 32, 22},
    {"q5_1", 32, 24},   {"q2_k", 256, 84},  {"q3_k", 256, 110}, {"q4_k", 256, 144},
    {"q5_k", 256, 176}, {"q6_k", 256, 210}, {"iq4_nl", 32, 18}, {"mxfp4", 32, 17},
    {"int8", 1, 1},     {"uint8", 1, 1},    {"int4", 2, 1},     {"uint4", 2, 1},
}};
// clang-format on

constexpr const BlockSize& block_size(BlockFormat format) { return kBlockSizes[static_cast<size_t>(format)]; }

struct QuantisedMatrix {
  // The inputs of quantized_matmul.
  enum Slot { kX, kBlocks, kBias, kScales, kZeroPoints };

  BlockFormat format;
  int64_t width;  // weights in a row
  int64_t row_bytes;
  // In a plain format, the weights that share a scale. It is the width if there is one group, and never 0.
  int64_t group_size;
  int64_t groups;  // in a row; the last may be short
};

// Checks the operands against the call's `format` and `group_size`. `scales` and `zero_points` may be null.
QuantisedMatrix quantised_matrix(Call call, const tops_operand& blocks, const tops_operand* scales,
                                 const tops_operand* zero_points);

// The same for the blocks that the floats `x` will become.
QuantisedMatrix quantised_matrix_from(Call call, const tops_operand& x, const tops_operand* scales,
                                      const tops_operand* zero_points);

// Scales or zero points, broadcast to [..., rows, groups].
View per_group(const QuantisedMatrix& matrix, const tops_operand& blocks, const tops_operand& factors);

}  // namespace tops
