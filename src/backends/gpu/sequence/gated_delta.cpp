// Plans the launches of gated_delta.
#include <bit>

#include "backends/gpu/sequence/sequence.h"

namespace tops::gpu {
namespace {

using Args = DeltaArgs;

// A thread holds a 32nd of each of its warp's columns.
constexpr int64_t kMaxWidth = 1024;

class Launcher : DeltaCall {
 public:
  Launcher(Call call, int64_t warp_columns)
      : DeltaCall(call),
        call_(call),
        rows_(std::max<int64_t>(std::bit_ceil<uint64_t>(ceil_div(width, kWarp)), 4)) {
    args_.scale = parameter_format(scale, type);
    args_.steps = steps;
    args_.heads = heads;
    args_.group = group();
    args_.width = width;
    args_.value_width = value_width;
    args_.strips = ceil_div(value_width, warp_columns * (kBlockThreads / kWarp));
    args_.decays_by_row = decays_by_row ? 1 : 0;
    buffers_ = {buffer_of(q), buffer_of(k), buffer_of(v), buffer_of(decay), buffer_of(beta)};
    bind_lengths(lengths, args_, buffers_);
    args_.has_state = call.input(kState) != nullptr ? 1 : 0;
    if (args_.has_state != 0)
      buffers_[Args::kState] = buffer_of(row_major_as(call, *call.input(kState), type));
  }

  void forward() {
    const RowMajorResult out(call_, call_.output(), type, shape_of(v));
    const RowMajorResult state(call_, call_.output(kNewState), type, state_shape());
    if (lengths != nullptr) copy_or_clear(call_, nullptr, *out);
    run("GatedDelta", *out, *state);
    out.deliver();
    state.deliver();
  }

  void backward() {
    args_.segment = segment();
    args_.segments = segments();
    const int64_t strips = args_.strips;
    const Dims by_row = {batch, steps, heads, strips, width};
    const Dims by_group = {batch, steps, key_heads, group() * strips, width};
    const Dims history = {blocks(), segment() + segments(), rows_, Args::kBackwardColumns, kBlockThreads};
    const std::array<Dims, Args::kRegions> shapes = {
        by_group, by_group, by_row, Dims{batch, steps, heads, strips}, shape_of(v), history};
    int64_t size = 0;
    for (size_t n = 0; n < shapes.size(); ++n) {
      args_.regions[n] = size;
      size = checked_add(size, element_count(shapes[n]), "the backward pass's memory");
    }
    const tops_operand& work = *call_.temporary(type, {size});
    buffers_[Args::kWork] = buffer_of(work);
    if (lengths != nullptr)
      copy_or_clear(call_, nullptr, *View(work).slice(0, 0, args_.regions[Args::kHistory]).operand());
    const RowMajorResult state(call_, call_.input_grad(kState), type, state_shape());
    copy_or_clear(call_, call_.output_grad(kNewState), *state);
    run("GatedDeltaGradient", row_major_as(call_, *call_.output_grad(), type), *state);
    state.deliver();

    constexpr std::array kSlots = {kQ, kK, kLogDecay, kBeta, kV};
    for (size_t n = 0; n < kSlots.size(); ++n) {
      if (call_.input_grad(kSlots[n]) == nullptr) continue;
      View parts(work);
      parts.advance(args_.regions[n]);
      parts.shape = shapes[n];
      parts.strides = row_major_strides(parts.shape);
      View to(*call_.input_grad(kSlots[n]));
      while (to.shape.rank() < parts.shape.rank()) to.insert(3);
      sum_to(call_, *parts.operand(), *to.operand());
    }
  }

 private:
  int64_t blocks() const { return batch * heads * args_.strips; }

  void run(const char* kernel, const tops_operand& out, const tops_operand& state) {
    buffers_[Args::kOut] = buffer_of(out);
    buffers_[Args::kNewState] = buffer_of(state);
    launch(call_, instance(kernel, type_name(type), rows_), {blocks()}, args_, buffers_);
  }

  Call call_;
  int64_t rows_;  // of a thread
  Args args_ = {};
  BufferList buffers_;
};

bool has_work(Call call) {
  if (DeltaCall::is_trivial(call)) return false;
  if (DeltaLayout(call).width > kMaxWidth)
    fail(TOPS_ERROR_UNSUPPORTED, "it takes a width of up to ", kMaxWidth);
  return true;
}

void forward(Call call) {
  if (has_work(call)) Launcher(call, Args::kForwardColumns).forward();
}
void backward(Call call) {
  if (has_work(call)) Launcher(call, Args::kBackwardColumns).backward();
}

constexpr std::array kKernels = {gpu_kernel<forward, backward>("gated_delta")};

}  // namespace

void add_gated_delta(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
