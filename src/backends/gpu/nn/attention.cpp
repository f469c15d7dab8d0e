// Plans the launches of attention.
#include "backends/gpu/nn/attention.h"

#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/network.h"
#include "base/checked.h"
#include "layout/broadcast.h"
#include "ops/nn/geometry/attention.h"
#include "ops/nn/geometry/sequence.h"

namespace tops::gpu {
namespace {

using enum AttentionLayout::Slot;
using Args = AttentionArgs;

// All forward shapes deal a part's keys to threads alike, so the choice changes no bit. Those for float64 are
// smaller, to fit the shared memory.
constexpr ProductShape kFewRows = {4, 16, 2, 4};
constexpr ProductShape kManyRows = {16, 16, 4, 4};
constexpr ProductShape kManyWideRows = {16, 16, 2, 4};
constexpr ProductShape kWideSquare = {16, 16, 2, 2};

class Launcher {
 public:
  explicit Launcher(Call call, const NonFiniteFlags* non_finite = nullptr)
      : call_(call),
        non_finite_(non_finite),
        layout_(call),
        type_(widest_float(call)),
        heads_(layout_.batches * layout_.key_heads) {
    args_.scale = parameter_format(layout_.scale, type_);
    args_.cap = parameter_format(layout_.softcap, type_);
    args_.group = axis_of(layout_.group());
    args_.key_heads = narrowed(layout_.key_heads, "heads");
    args_.rows = narrowed(layout_.queries * layout_.group(), "queries in a group");
    args_.keys = narrowed(layout_.keys, "keys");
    args_.width = narrowed(layout_.width, "columns");
    args_.value_width = narrowed(layout_.value_width, "columns");
    args_.is_causal = layout_.causal ? 1 : 0;
    args_.adds_length = layout_.offset ? 0 : 1;
    args_.shift = static_cast<int32_t>(layout_.offset.value_or(-layout_.queries) + 1);
    args_.parts = 1;
    bind(Args::kQ, *call.input(kQ));
    bind(Args::kK, *call.input(kK));
    bind(Args::kV, *call.input(kV));
    if (const tops_operand* mask = call.input(kMask)) {
      bind(Args::kMask, *in_memory(*mask, layout_.as_given(layout_.scores_shape())).operand());
      args_.has_mask = 1;
    }
    if (const tops_operand* lengths = sample_lengths(call, kLengths, layout_.batches)) {
      buffers_[Args::kLengths] = buffer_of(*lengths);
      args_.has_lengths = 1;
    }
    if (layout_.dropout == 0) return;
    const tops_operand& counter = call.input(kCounter) != nullptr ? *call.input(kCounter) : *constant<0>();
    buffers_[Args::kCounter] = buffer_of(counter);
    args_.counter = format_of(counter);
    args_.dropout_gain = parameter_format(layout_.dropout_gain(), type_);
    args_.seed = layout_.seed;
    args_.dropout = static_cast<float>(layout_.dropout);
    args_.has_dropout = 1;
  }

  void forward() {
    if (element_count(shape_of(*call_.output())) == 0) return;
    bind(Args::kOut, *call_.output());
    const ProductShape shape = forward_shape();
    // Few rows cannot keep a card busy, so each part of their keys gets a block.
    const int64_t parts = ceil_div(layout_.keys, int64_t{kKeysInPart});
    const int64_t part_bytes = heads_ * args_.rows * (2 + layout_.value_width) * dtype_size(type_);
    if (non_finite_ != nullptr || args_.rows > kMaxSplitRows || heads_ >= kEnoughBlocks || parts < 2 ||
        parts > kScratchBytes / part_bytes)
      return run("AttentionForward", Args::kWhole, shape, args_.rows, args_.value_width);
    args_.parts = args_.entries = static_cast<int32_t>(parts);
    args_.count = heads_ * args_.rows * args_.value_width;
    buffers_[Args::kStats] = scratch(call_, parts, part_bytes);
    run("AttentionForward", Args::kParts, shape, args_.rows, args_.value_width);
    launch(call_, instance("MergeAttentionParts", type_name(type_)),
           {ceil_div(args_.count, int64_t{kBlockThreads})}, args_, buffers_);
  }

  void backward() {
    bind(Args::kGrad, *call_.output_grad());
    const ProductShape shape = forward_shape();
    args_.entries = bands(shape, args_.value_width);
    buffers_[Args::kStats] = scratch(call_, heads_ * args_.rows * args_.entries, 3 * dtype_size(type_));
    run("AttentionForward", Args::kRowStats, shape, args_.rows, args_.value_width);
    write_gradient(call_.input_grad(kK), Args::kKeyGradient, args_.keys);
    write_gradient(call_.input_grad(kV), Args::kValueGradient, args_.keys);

    const tops_operand* dq = call_.input_grad(kQ);
    if (const tops_operand* to = call_.input_grad(kMask)) {
      // The kernel for q's gradient writes it, but only where keys are seen.
      fill(call_, *to, 0);
      bind(Args::kMaskGrad, *to);
      args_.has_mask_grad = 1;
      if (dq == nullptr)
        dq = call_.temporary(
            type_, layout_.as_given({layout_.batches, layout_.heads, layout_.queries, layout_.width}));
    }
    write_gradient(dq, Args::kQueryGradient, args_.rows);
  }

 private:
  static constexpr int64_t kMaxSplitRows = 64;

  View in_memory(const tops_operand& x, const Dims& shape) const {
    return broadcast_view(is_scalar(x) ? row_major_as(call_, x, x.dtype == TOPS_BOOL ? TOPS_BOOL : type_) : x,
                          shape);
  }

  void bind(int slot, const tops_operand& given) {
    View view = layout_.with_heads(given);
    const tops_operand& x = *view.operand();
    const int64_t members = x.shape[1] / std::max<int64_t>(layout_.key_heads, 1);
    args_.operands[slot] = {format_of(x), x.strides[0], members * x.strides[1],
                            x.strides[1], x.strides[2], x.strides[3]};
    buffers_[slot] = buffer_of(x);
  }

  ProductShape forward_shape() const {
    if (args_.rows <= 2 * kFewRows.height()) return kFewRows;
    return type_ == TOPS_FLOAT64 ? kManyWideRows : kManyRows;
  }

  // A result with no columns still has row statistics, or a mask's gradient.
  static int32_t bands(const ProductShape& shape, int64_t columns) {
    return static_cast<int32_t>(std::max<int64_t>(ceil_div(columns, kPanels * shape.width()), 1));
  }

  void run(const char* kernel, Args::Result result, const ProductShape& shape, int64_t rows,
           int64_t columns) {
    args_.result = result;
    args_.tiles = static_cast<int32_t>(ceil_div(rows, shape.height()));
    args_.bands = bands(shape, columns);
    launch_if(non_finite_, call_, instance(kernel, type_name(type_), shape.name()),
              {element_count({heads_, args_.tiles, args_.bands, args_.parts}), shape.threads()}, args_,
              buffers_);
  }

  void write_gradient(const tops_operand* to, Args::Result result, int64_t rows) {
    if (to == nullptr) return;
    bind(Args::kOut, *to);
    run("AttentionGradient", result, type_ == TOPS_FLOAT64 ? kWideSquare : kManyRows, rows,
        to->shape[to->rank - 1]);
  }

  Call call_;
  const NonFiniteFlags* non_finite_;  // in a vendor's results
  AttentionLayout layout_;
  tops_dtype type_;
  int64_t heads_;  // of k, in the whole batch
  Args args_ = {};
  BufferList buffers_;
};

void forward(Call call) { Launcher(call).forward(); }
void backward(Call call) { Launcher(call).backward(); }

constexpr std::array kKernels = {gpu_kernel<forward, backward>("attention")};

}  // namespace

void repair_attention(Call call, const NonFiniteFlags& non_finite) {
  Launcher launcher(call, &non_finite);
  call->pass == TOPS_FORWARD ? launcher.forward() : launcher.backward();
}

void add_attention(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
