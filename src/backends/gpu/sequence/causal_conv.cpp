// Plans the launches of causal_conv.
#include "backends/gpu/sequence/sequence.h"

namespace tops::gpu {
namespace {

using Args = CausalConvArgs;

class Launcher : CausalConvLayout {
 public:
  explicit Launcher(Call call) : CausalConvLayout(call), call_(call), type_(widest_float(call)) {
    args_.steps = steps;
    args_.channels = channels;
    args_.taps = taps;
    args_.silu = call.flag("silu") ? 1 : 0;
    bind(Args::kX, call.input(kX));
    bind(Args::kState, call.input(kState));
    bind(Args::kWeight, View(*call.input(kWeight)).insert(0).transpose(1, 2).operand());
    if (const tops_operand* bias = call.input(kBias))
      bind(Args::kBias, View(*bias).insert(0).insert(0).operand());
    bind_lengths(sample_lengths(call, kLengths, batch), args_, buffers_);
  }

  void forward() {
    run(Args::kResults, call_.output(), ceil_div(steps, Args::kRows));
    if (call_.output(kNewState) == nullptr || history() == 0) return;
    bind(Args::kStateOut, call_.output(kNewState));
    run(Args::kNewState, nullptr, 1);
  }

  void backward() {
    bind(Args::kGrad, call_.output_grad());
    if (args_.silu != 0) {
      const tops_operand* grad = call_.temporary(type_, {batch, steps, channels});
      run(Args::kSiluGradient, grad, ceil_div(steps, Args::kRows));
      bind(Args::kGrad, grad);
    }
    if ((steps > 0 && call_.input_grad(kX) != nullptr) || call_.input_grad(kState) != nullptr) {
      bind(Args::kStateGrad, call_.output_grad(kNewState));
      bind(Args::kStateOut, call_.input_grad(kState));
      run(Args::kContextGradient, call_.input_grad(kX), ceil_div(steps + history(), Args::kRows));
    }
    if (call_.input_grad(kWeight) == nullptr && call_.input_grad(kBias) == nullptr) return;
    const int64_t parts = batch > 0 ? ceil_div(steps, Args::kSummedRows) : 0;
    const tops_operand& sums = *call_.temporary(type_, {batch * parts, taps + 1, channels});
    View by_sample(sums);
    by_sample.strides = {parts * (taps + 1) * channels, channels, 1};
    run(Args::kTapSums, by_sample.operand(), parts * (taps + 1));
    write_tap_gradients(call_, sums);
  }

 private:
  void bind(int slot, const tops_operand* x) {
    args_.operands[slot] = {};
    if (x == nullptr) return;
    args_.operands[slot] = {format_of(*x), x->strides[0], x->strides[1], x->strides[2]};
    buffers_[slot] = buffer_of(*x);
  }

  void run(Args::Result result, const tops_operand* to, int64_t parts) {
    bind(Args::kOut, to);
    args_.result = result;
    args_.parts = parts;
    args_.count = element_count({batch, parts, channels});
    launch(call_, instance("CausalConv", type_name(type_)), thread_for_each(args_.count), args_, buffers_);
  }

  Call call_;
  tops_dtype type_;
  Args args_ = {};
  BufferList buffers_;
};

void forward(Call call) { Launcher(call).forward(); }
void backward(Call call) { Launcher(call).backward(); }

constexpr std::array kKernels = {gpu_kernel<forward, backward>("causal_conv")};

}  // namespace

void add_causal_conv(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
