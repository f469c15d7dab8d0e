// quantize, dequantize and quantized_matmul: their inference, and the product as matmuls of decoded rows.
#include "ops/quantised/geometry/quantised.h"

#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/geometry/pieces.h"
#include "ops/scalars.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum QuantisedMatrix::Slot;

// The zero points' slot follows the scales'.
void type_scalar_factors(Call call, int scales) {
  for (const int slot : {scales, scales + 1}) {
    if (call.input(slot) != nullptr && is_scalar(*call.input(slot)))
      type_scalar(call, slot, slot == scales ? "scales" : "zero_points", TOPS_FLOAT32);
  }
}

Dims with_last(const tops_operand& x, int64_t extent) {
  Dims shape = shape_of(x);
  shape.back() = extent;
  return shape;
}

void infer_quantize(Call call) {
  const tops_operand& x = *call.input(0);
  require_float(x, "x");
  const QuantisedMatrix matrix = quantised_matrix_from(call, x, call.input(1), call.input(2));
  type_scalar_factors(call, 1);
  call.set_output(0, TOPS_UINT8, with_last(x, matrix.row_bytes));
}

void infer_dequantize(Call call) {
  const tops_operand& blocks = *call.input(0);
  const QuantisedMatrix matrix = quantised_matrix(call, blocks, call.input(1), call.input(2));
  type_scalar_factors(call, 1);
  call.set_output(0, float_type(call), with_last(blocks, matrix.width));
}

QuantisedMatrix weights_of(Call call) {
  return quantised_matrix(call, *call.input(kBlocks), call.input(kScales), call.input(kZeroPoints));
}

void infer_product(Call call) {
  const tops_operand& x = *call.input(kX);
  const tops_operand& blocks = *call.input(kBlocks);
  require_float(x, "x");
  if (blocks.rank != 2)
    fail(TOPS_ERROR_SHAPE, "blocks must be [rows, bytes in a row], but has shape ", shape_of(blocks));
  const QuantisedMatrix matrix = weights_of(call);
  if (x.rank == 0 || x.shape[x.rank - 1] != matrix.width) {
    fail(TOPS_ERROR_SHAPE, "x has shape ", shape_of(x), ", but a row of blocks (shape ", shape_of(blocks),
         ") holds ", matrix.width, " weights of ", block_size(matrix.format).name);
  }
  const int64_t rows = blocks.shape[0];
  if (const Value bias = call.input(kBias)) {
    require_float(*bias, "bias");
    if (shape_of(*bias) != Dims{rows})
      fail(TOPS_ERROR_SHAPE, "bias has shape ", shape_of(*bias), ", but blocks has ", rows, " rows");
  }
  type_scalar_factors(call, kScales);
  call.set_output(0, x.dtype, with_last(x, rows));
}

// Decodes a product's weights into one temporary, a piece of rows at a time.
class Pieces {
 public:
  explicit Pieces(Call call)
      : call_(call),
        matrix_(weights_of(call)),
        rows_(call.input(kBlocks)->shape[0]),
        height_(height_for(std::max<int64_t>(matrix_.width, 1), call->pass == TOPS_BACKWARD)),
        floats_(call.temporary(TOPS_FLOAT32, {std::min(height_, rows_), matrix_.width})) {}

  bool is_single() const { return rows_ <= height_; }

  // Calls use(first row, [count, width] floats) for each piece.
  template <class Use> void for_each(Use use) const {
    for (int64_t first = 0; first < rows_; first = next_piece(call_, first, height_, rows_))
      use(first, decoded(first, std::min(height_, rows_ - first)));
  }

 private:
  // A piece fits the cache, unless it would then have too few rows for a fast matmul. The backward pass needs
  // more, since each piece adds to the whole gradient. That gradient's bits depend on the height, so the
  // height must not depend on the batch or the threads.
  static int64_t height_for(int64_t width, bool is_backward) {
    constexpr int64_t kCachedWeights = 1 << 19;
    constexpr int64_t kMaxWeights = 1 << 22;
    constexpr int64_t kRowMultiple = 128;
    const int64_t wanted = std::max(kCachedWeights / width, is_backward ? 4 * kRowMultiple : kRowMultiple);
    const int64_t height = std::clamp<int64_t>(kMaxWeights / width, 1, wanted);
    return height < kRowMultiple ? height : height / kRowMultiple * kRowMultiple;
  }

  View decoded(int64_t first, int64_t count) const {
    const tops_operand& blocks = *call_.input(kBlocks);
    std::array views = {View(blocks), View(blocks), View(blocks)};
    std::array<Value, 3> inputs = {views[0].slice(0, first, count).operand()};
    for (const int n : {1, 2}) {
      const Value factors = call_.input(kScales + n - 1);
      inputs[n] = factors;
      if (factors == nullptr || factors->rank == 0 || factors->shape[0] == 1) continue;
      inputs[n] = (views[n] = View(*factors)).slice(0, first, count).operand();
    }
    AttrList attrs;
    attrs.add(call_.attr("format"));
    if (const tops_attr* group_size = call_.find_attr("group_size")) attrs.add(*group_size);
    View piece = View(*floats_).slice(0, 0, count);
    const Value out = piece.operand();
    call_.run("dequantize", inputs, std::span(&out, 1), attrs.all());
    return piece;
  }

  Call call_;
  QuantisedMatrix matrix_;
  int64_t rows_;
  int64_t height_;
  Value floats_;
};

void product_forward(Call call) {
  const tops_operand& out = *call.output();
  if (element_count(shape_of(out)) == 0) return;
  const Pieces pieces(call);
  const Value bias = call.input(kBias);
  Value x = call.input(kX);
  // Otherwise each matmul would gather it again.
  if (!pieces.is_single() && x->strides[x->rank - 1] != 1) x = &row_major_as(call, *x, x->dtype);
  pieces.for_each([&](int64_t first, View weights) {
    const int64_t count = weights.shape[0];
    call.run("matmul",
             {x, weights.transpose(0, 1).operand(),
              bias != nullptr ? View(*bias).slice(0, first, count).operand() : nullptr},
             View(out).slice(out.rank - 1, first, count).operand(), {dtype_attr(out.dtype)});
  });
}

void write_x_gradient(Call call, const tops_operand& grad, const tops_operand& to) {
  if (element_count(shape_of(to)) == 0) return;
  if (grad.shape[grad.rank - 1] == 0) return fill(call, to, 0);
  const Pieces pieces(call);
  const tops_dtype type = pieces.is_single() || to.dtype == TOPS_FLOAT64 ? to.dtype : working_float(call);
  const Value total = destination_of(call, to, type, shape_of(to), true);
  if (!pieces.is_single()) fill(call, *total, 0);
  pieces.for_each([&](int64_t first, View weights) {
    call.run("matmul",
             {View(grad).slice(grad.rank - 1, first, weights.shape[0]).operand(), weights.operand(),
              pieces.is_single() ? nullptr : total},
             total, {dtype_attr(type)});
  });
  if (total != &to) call.run("cast", {total}, &to);
}

void product_backward(Call call) {
  const tops_operand& grad = *call.output_grad();
  if (const Value to = call.input_grad(kX)) write_x_gradient(call, grad, *to);
  if (const Value to = call.input_grad(kBias)) sum_to(call, grad, *to);
}

constexpr AttrSpec kFormat = required(
    choice("format", "q8_0 q4_0 q4_1 q5_0 q5_1 q2_k q3_k q4_k q5_k q6_k iq4_nl mxfp4 int8 uint8 int4 uint4",
           "How the weights are stored. The first twelve are GGUF's, whose blocks hold their own scales. "
           "The last four are plain integers, which need scales."));
constexpr AttrSpec kGroupSize = open_attr(
    "group_size", TOPS_ATTR_INT,
    "In a plain format, how many consecutive weights share a scale. A row's last group may be short. "
    "Omitted: the width divided by the number of groups, rounded up.");

Slot scales() {
  return Slot("scales", "For a plain format: one float for all, [..., rows], or [..., rows, groups].")
      .optional();
}
Slot zero_points() {
  return Slot("zero_points",
              "For a plain format: the code that stands for 0, in any of the scales' shapes. Omitted: 0.")
      .optional();
}

Op quantize() {
  return {
      .name = "quantize",
      .doc =
          "Stores floats as blocks of a few bits each, along the last axis. x is read as float32. A GGUF "
          "format chooses its own scales, and a block with a NaN, an infinity or a value too large for its "
          "scale decodes to values that are not finite. A plain format's code is x / scale, rounded to even, "
          "plus the zero point. It saturates, and NaN counts as 0.",
      .inputs = {Slot("x", "[..., rows, width]. The width is a multiple of the format's block."), scales(),
                 zero_points()},
      .outputs = {Slot("out", "uint8, [..., rows, bytes in a row].")},
      .attrs = {kFormat, kGroupSize},
      .accuracy = "Every backend gives the same bytes.",
      .infer = entry<infer_quantize>,
  };
}

Op dequantize() {
  return {
      .name = "dequantize",
      .doc =
          "The floats that blocks stand for. Each is computed in float32, and then converted to dtype. In a "
          "plain format it is (code - zero point) * scale, and the first of a byte's two 4-bit codes is in "
          "its "
          "low bits.",
      .inputs = {Slot("blocks", "uint8, [..., rows, bytes in a row]. The format int8 takes int8 too."),
                 scales(), zero_points()},
      .outputs = {Slot("out", "[..., rows, width].")},
      .attrs = {kFormat, open_attr("dtype", TOPS_ATTR_DTYPE, "The result's float type. Omitted: float32."),
                kGroupSize},
      .infer = entry<infer_dequantize>,
  };
}

Op quantized_matmul() {
  constexpr uint64_t kWeights = bit(kBlocks) | bit(kScales) | bit(kZeroPoints);
  return {
      .name = "quantized_matmul",
      .doc =
          "x times the transpose of the matrix that dequantize would give, plus bias. That matrix is never "
          "held as floats. A row of the result has the same bits in any batch. The gradients ignore the "
          "rounding of x.",
      .inputs =
          {Slot("x", "[..., width], of a float type.")
               .gradient({.inputs = kWeights, .input_shapes = bit(kX)}),
           Slot("blocks", "uint8, [rows, bytes in a row]."),
           Slot("bias", "[rows].").optional().gradient({.input_shapes = bit(kX) | bit(kBias) | kWeights}),
           scales(), zero_points()},
      .outputs = {output("[..., rows], of x's type.")},
      .attrs = {kFormat,
                flag("exact",
                     "Whether x is used as it is. Otherwise a backend may round it to 8 bits, which is "
                     "faster. A float64 x is never rounded."),
                kGroupSize},
      .bounds = {80, 80},
      .accuracy = concat(
          kAtTerms,
          " Without exact, a backend may first round each run of 32 elements in a row of x to multiples of "
          "the "
          "run's largest magnitude / 127. Each run then adds an error of up to that magnitude / 254 times "
          "the "
          "sum of its weights' magnitudes, and one more ULP. A weight's scaled code and its minimum count as "
          "separate terms. A NaN or an infinity in x leaves no finite result in its row. x's gradient has "
          "half "
          "an ULP more for each 2^18 weights, and the bias's has the error of `sum`."),
      .infer = entry<infer_product>,
      .forward = entry<product_forward>,
      .backward = entry<product_backward>,
  };
}

}  // namespace

void add_quantised(Catalogue& catalogue) {
  catalogue.add("quantised", quantize());
  catalogue.add("quantised", dequantize());
  catalogue.add("quantised", quantized_matmul());
}

}  // namespace tops::ops
