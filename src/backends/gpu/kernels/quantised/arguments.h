// What the host hands to the kernels of quantize, dequantize and quantized_matmul.
#pragma once

namespace tops {
namespace gpu {

// A format's number is its place in TOPS_BLOCK_FORMATS, or kPlainFormat. A variant for kAnyFormat reads the
// number as it runs.
enum { kAnyFormat = -1, kPlainFormat = 12 };

// The buffers are in the order of the operands. kFloats is quantize's x or dequantize's result.
struct WeightArgs {
  enum { kFloats, kBlocks, kScales, kZeroPoints, kOperands };
  Nest<kOperands> rows;
  Format formats[kOperands];
  int64_t steps[kOperands];  // along a row
  int64_t row_count;
  int64_t width;
  Axis pieces;  // of a row, each of which a thread encodes or decodes
  Axis group;   // its extent is the weights that share a scale
  int32_t format;
  int32_t alignment;  // how many bytes of a block's body can be read at once: 1, 2 or 4
  // For a plain format:
  int32_t code_bits;
  int32_t lowest_code;
};

struct QuantisedProductArgs {
  enum { kX = WeightArgs::kOperands, kOut, kBias };
  WeightArgs weights;
  Nest<2> samples;  // the rows of x and of the result
  int64_t sample_count;
  Format formats[3];  // from kX on
  int64_t steps[3];
};

}  // namespace gpu
}  // namespace tops
