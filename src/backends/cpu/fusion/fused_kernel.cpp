// The kernel of fused chains. It runs a chain's program through the elementwise driver, or feeds it to the
// reduction driver.
#include "backends/cpu/elementwise/tiling.h"
#include "backends/cpu/fusion/program.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/reduce/fused_operand.h"
#include "backends/cpu/reduce/norms.h"
#include "layout/broadcast.h"

namespace tops::cpu {
namespace {

// A chain's result as the input of its reduction, computed piece by piece.
class ChainOperand final : public FusedOperand {
 public:
  ChainOperand(Call call, const ChainBody& body, const Dims& shape) : call_(call), body_(body), nest_(shape) {
    int64_t bytes = 0;
    for (int i = 0; i < body.input_count; ++i) {
      const tops_operand& x = *call.input(i);
      nest_.add_operand(broadcast_strides(x, shape.rank()));
      const bool is_whole = element_count(shape_of(x)) == element_count(shape);
      bytes += is_whole ? bytes_of(element_count(shape), dtype_size(x.dtype)) : 0;
      uncached_ |= is_whole ? operand_bit(i) : 0;
    }
    if (bytes < kUncachedBytes) uncached_ = 0;
    nest_.merge();
    nest_.pad_to(2);
    for (int i = 0; i < body.input_count; ++i) {
      const int64_t stride = nest_.stride(i, nest_.rank() - 1);
      is_in_place_ = is_in_place_ && (stride == 0 || stride == 1);
    }
  }

  // A piece is a part of a row, or some whole rows.
  void produce(int64_t first, int64_t count, std::byte* to) const override {
    alignas(kCacheLine) std::array<std::array<std::byte, kPiece * sizeof(double)>, Chain::kMaxReducedInputs>
        stages;
    const int last = nest_.rank() - 1;
    const int64_t run = nest_.extent(last);
    LoopArgs args = {};
    for (const int64_t end = first + count; first < end;) {
      const int64_t capacity = is_in_place_ && run >= kPiece ? end - first : std::min(end - first, kPiece);
      const int64_t cols = std::min(capacity, run - first % run);
      const int64_t rows =
          cols < run || run >= kPiece
              ? 1
              : std::min(capacity / run, nest_.extent(last - 1) - first / run % nest_.extent(last - 1));
      const LoopNest::Offsets offsets = nest_.offsets(first);
      unsigned uncached = uncached_;
      for (int i = 0; i < body_.input_count; ++i) {
        const tops_operand& x = *call_.input(i);
        const Matrix memory = {address_of(x) + offsets[i] * dtype_size(x.dtype), x.dtype,
                               nest_.stride(i, last - 1), nest_.stride(i, last)};
        const bool repeats = memory.col_stride == 0 && (rows == 1 || memory.row_stride == 0);
        args.steps[i] = repeats ? 0 : 1;
        args.inputs[i] = memory.data;
        if (!repeats && memory.is_flat(rows, cols)) continue;
        transfer(row_major(stages[i].data(), x.dtype, cols), memory, repeats ? 1 : rows,
                 repeats ? kBlock : cols);
        args.inputs[i] = stages[i].data();
        uncached &= ~operand_bit(i);
      }
      args.output = to;
      tiling::ContiguousRunner(body_, uncached, false).run(args, rows * cols);
      to += rows * cols * dtype_size(body_.output_type);
      first += rows * cols;
    }
  }

 private:
  static constexpr int64_t kPiece = 512;

  static unsigned operand_bit(int input) { return 2U << input; }

  Call call_;
  const ChainBody& body_;
  LoopNest nest_;
  unsigned uncached_ = 0;
  bool is_in_place_ = true;  // whether a part of a row needs no more than a block of any stage
};

// Whether a reduction asks for runs of elements that are worth a call of each loop.
bool reads_long_runs(const Dims& shape, AxisSet axes) {
  AxisSet moving = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) moving |= shape[axis] > 1 ? AxisSet{1} << axis : 0;
  const AxisSet reduced = axes & moving;
  const AxisSet kept = ~axes & moving;
  const int first = std::bit_width(std::min(reduced, kept));  // of the last axes, all reduced or all kept
  const bool reduces_only_last = reduced > kept && (reduced & all_axes(first)) == 0;
  return reduces_only_last || element_count(pick(shape, ~all_axes(first))) >= kBlock;
}

bool has_kernel(const Chain::Command& reduction) {
  return std::all_of(reduction.attrs, reduction.attrs + reduction.op->attr_count, [](const tops_attr* attr) {
    return attr->type == TOPS_ATTR_NONE || std::strcmp(attr->name, "ord") != 0 || has_norm_kernel(attr->real);
  });
}

void run_chain(Call call) {
  const ChainCall chain_call(call);
  const Chain& chain = chain_call.chain;
  if (chain_call.is_query()) {
    if (chain.reduces() && !reads_long_runs(chain.shape, chain_call.axes_reduced()))
      fail(TOPS_ERROR_UNSUPPORTED, "the reduction is faster on memory");
    if (chain.reduces() && !has_kernel(chain.reduction))
      fail(TOPS_ERROR_UNSUPPORTED, "the reduction is decomposed");
    return;
  }
  const ChainProgram program(call, chain_call);
  const ChainBody body(call, chain_call, program);
  if (!chain.reduces())
    return run_tiled(call, body, std::span(call->inputs, call->input_count), *call.output(), nullptr);
  ChainOperand fused_operand(call, body, chain.shape);
  const Dims strides = row_major_strides(chain.shape);
  chain_call.reduce({sizeof(tops_operand), kFusedKind, body.output_type, strides.rank(), chain.shape.data(),
                     strides.data(), static_cast<FusedOperand*>(&fused_operand), 0});
}

constexpr std::array kKernels = {kernel<run_chain>(kChainOp)};

}  // namespace

void add_chain(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::cpu
