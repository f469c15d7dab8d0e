// Plans the launches of quantize, dequantize and quantized_matmul.
#include "ops/quantised/geometry/quantised.h"

#include "backends/gpu/kernels.h"
#include "backends/gpu/variants.h"
#include "base/checked.h"
#include "layout/lines.h"
// This continues the arguments that variants.h brings.
#include "backends/gpu/kernels/quantised/arguments.h"

namespace tops::gpu {
namespace {

static_assert(static_cast<int>(BlockFormat::Int8) == kPlainFormat);

const tops_operand& or_zero(const tops_operand* x) { return x != nullptr ? *x : *constant<0>(); }

// A call's quantised weights, as the kernels take them. Each row is cut into pieces of `piece` weights.
struct WeightLaunch {
  WeightLaunch(const QuantisedMatrix& matrix, const tops_operand& floats, const tops_operand& blocks,
               const tops_operand* scales, const tops_operand* zero_points, int64_t piece) {
    View scale = per_group(matrix, blocks, or_zero(scales));
    View zero_point = per_group(matrix, blocks, or_zero(zero_points));
    const std::array operands = {&floats, &blocks, scale.operand(), zero_point.operand()};
    const Lines rows(shape_of(blocks), blocks.rank - 1, {operands[0], operands[1], operands[2], operands[3]});
    describe(rows.nest, args.rows);
    for (int n = 0; n < WeightArgs::kOperands; ++n) {
      args.formats[n] = format_of(*operands[n]);
      args.steps[n] = rows.steps[n];
      buffers[n] = buffer_of(*operands[n]);
    }
    const BlockSize& block = block_size(matrix.format);
    args.row_count = rows.count();
    args.width = matrix.width;
    args.pieces = axis_of(ceil_div(matrix.width, piece));
    args.group = axis_of(matrix.group_size);
    args.format = std::min<int>(static_cast<int>(matrix.format), kPlainFormat);
    args.code_bits = block.elements == 2 ? 4 : 8;
    args.lowest_code = has_signed_codes(matrix.format) ? -(1 << (args.code_bits - 1)) : 0;
    args.alignment = 1;
    for (const int bytes : {2, 4}) {
      if (block.bytes % bytes == 0 && rows.steps[WeightArgs::kBlocks] == 1 && starts_pack(blocks, bytes) &&
          steps_by_packs(rows.nest, WeightArgs::kBlocks, rows.nest.rank(), bytes))
        args.alignment = bytes;
    }
    const auto port = [&](const tops_operand* x) {
      return x != nullptr ? single_port(*x, count()) : "Port<int64_t, kConstant>";
    };
    decoder = count() < kMinSpecialised
                  ? instance("QuadDecoder", "kAnyFormat", kAnyPort, kAnyPort)
                  : instance("QuadDecoder", args.format, port(scales), port(zero_points));
  }

  int64_t count() const { return checked_mul(args.row_count, args.width, "the number of weights"); }

  void each_piece(Call call, const std::string& work) const {
    launch(call, instance("EachPiece", work), {ceil_div(args.row_count * args.pieces.extent, kBlockThreads)},
           args, buffers);
  }

  WeightArgs args = {};
  BufferList buffers;
  std::string decoder;
};

void quantize(Call call) {
  const tops_operand& x = *call.input(0);
  const QuantisedMatrix matrix = quantised_matrix_from(call, x, call.input(1), call.input(2));
  const WeightLaunch weights(matrix, x, *call.output(), call.input(1), call.input(2),
                             block_size(matrix.format).elements);
  weights.each_piece(call, is_plain(matrix.format) ? instance("EncodeByte", single_port(x, weights.count()))
                                                   : instance("EncodeBlock", kAnyPort));
}

void dequantize(Call call) {
  const tops_operand& blocks = *call.input(0);
  const tops_operand& out = *call.output();
  const WeightLaunch weights(quantised_matrix(call, blocks, call.input(1), call.input(2)), out, blocks,
                             call.input(1), call.input(2), 4);
  weights.each_piece(call, instance("DecodeQuad", weights.decoder, single_port(out, weights.count())));
}

void product(Call call) {
  using enum QuantisedMatrix::Slot;
  constexpr int kTileSamples = 8;
  constexpr int kTileRows = 4;
  const tops_operand& x = *call.input(kX);
  const tops_operand& blocks = *call.input(kBlocks);
  const tops_operand& out = *call.output();
  // Training asks for exact products of many rows, on which a GEMM is faster.
  if (call.flag("exact") || x.dtype == TOPS_FLOAT64)
    fail(TOPS_ERROR_UNSUPPORTED, "it leaves exact products to matmul");
  if (element_count(shape_of(out)) == 0) return;
  const WeightLaunch weights(quantised_matrix(call, blocks, call.input(kScales), call.input(kZeroPoints)),
                             blocks, blocks, call.input(kScales), call.input(kZeroPoints), 4);
  const Lines samples(shape_of(x), x.rank - 1, {&x, &out});
  QuantisedProductArgs args = {};
  args.weights = weights.args;
  describe(samples.nest, args.samples);
  args.sample_count = samples.count();
  BufferList buffers = weights.buffers;
  const std::array operands = {&x, &out, &or_zero(call.input(kBias))};
  for (size_t n = 0; n < operands.size(); ++n) {
    const tops_operand& operand = *operands[n];
    args.formats[n] = format_of(operand);
    args.steps[n] = operand.rank > 0 ? operand.strides[operand.rank - 1] : 0;
    buffers[QuantisedProductArgs::kX + n] = buffer_of(operand);
  }
  const bool is_tiled = weights.count() >= kMinSpecialised && args.sample_count > 2;
  const int height = is_tiled ? kTileSamples : 1;
  const int across = is_tiled ? kTileRows : 1;
  const int64_t tiles = ceil_div(args.sample_count, height) * ceil_div(weights.args.row_count, across);
  launch(call, instance("QuantisedProduct", weights.decoder, single_port(x, weights.count()), height, across),
         {ceil_div(tiles, kBlockThreads / kWarp)}, args, buffers);
}

constexpr std::array kKernels = {gpu_kernel<quantize>("quantize"), gpu_kernel<dequantize>("dequantize"),
                                 gpu_kernel<product>("quantized_matmul")};

}  // namespace

void add_quantised(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
