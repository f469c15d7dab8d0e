// What the kernels of causal_conv and gated_delta share, and those of lstm and gru too.
#pragma once

#include <cmath>

#include "layout/broadcast.h"
#include "ops/nn/geometry/sequence.h"

namespace tops {

// Copies `from`, or writes zeros if that is null.
[[gnu::noinline]] inline void copy_or_clear(Call call, const tops_operand* from, const tops_operand& to) {
  call.run("cast", {from != nullptr ? from : constant<0>()}, &to);
}

// A result as a kernel writes it: row-major and of the type that the kernel computes in.
class RowMajorResult {
 public:
  // `wanted` may be null, and then the kernel still has somewhere to write.
  [[gnu::noinline]] RowMajorResult(Call call, const tops_operand* wanted, tops_dtype type, const Dims& shape)
      : call_(call),
        wanted_(wanted),
        written_(wanted != nullptr && wanted->dtype == type && contiguous_count(*wanted) >= 0
                     ? wanted
                     : call.temporary(type, shape)) {}

  const tops_operand& operator*() const { return *written_; }

  [[gnu::noinline]] void deliver() const {
    if (wanted_ != nullptr && wanted_ != written_) call_.run("cast", {written_}, wanted_);
  }

 private:
  Call call_;
  const tops_operand* wanted_;
  const tops_operand* written_;
};

// Adds up the parts of the gradients of causal_conv's weight and bias. `sums` is [parts, taps + 1, channels],
// with the bias last.
inline void write_tap_gradients(Call call, const tops_operand& sums) {
  const int64_t taps = sums.shape[1] - 1;
  if (const tops_operand* to = call.input_grad(CausalConvLayout::kWeight))
    sum_to(call, *View(sums).slice(1, 0, taps).operand(), *View(*to).transpose(0, 1).operand());
  if (const tops_operand* to = call.input_grad(CausalConvLayout::kBias))
    sum_to(call, *View(sums).slice(1, taps, 1).operand(), *to);
}

// The operands of gated_delta but for its state, row-major and of the type that it computes in.
struct DeltaCall : DeltaLayout {
  explicit DeltaCall(Call call)
      : DeltaLayout(call),
        type(working_float(call)),
        q(row_major_as(call, *call.input(kQ), type)),
        k(row_major_as(call, *call.input(kK), type)),
        v(row_major_as(call, *call.input(kV), type)),
        decay(*call.temporary(type, shape_of(*call.input(kLogDecay)))),
        beta(row_major_as(call, *call.input(kBeta), type)),
        lengths(sample_lengths(call, kLengths, batch)) {
    call.run("exp", {&row_major_as(call, *call.input(kLogDecay), type)}, &decay);
  }

  // With no element in the state, every result and every gradient is 0. This writes them, if so.
  static bool is_trivial(Call call) {
    if (element_count(DeltaLayout(call).state_shape()) > 0) return false;
    if (call->pass == TOPS_FORWARD) copy_or_clear(call, nullptr, *call.output());
    for (int slot = 0; call->pass == TOPS_BACKWARD && slot < call->input_count; ++slot) {
      if (call.input_grad(slot) != nullptr) copy_or_clear(call, nullptr, *call.input_grad(slot));
    }
    return true;
  }

  // The backward pass keeps the state at the start of each segment of this many steps, and recomputes one
  // segment's states at a time.
  int64_t segment() const { return static_cast<int64_t>(std::sqrt(static_cast<double>(steps))) + 1; }
  int64_t segments() const { return steps / segment() + 1; }

  tops_dtype type;
  const tops_operand& q;
  const tops_operand& k;
  const tops_operand& v;
  const tops_operand& decay;
  const tops_operand& beta;
  const tops_operand* lengths;
};

}  // namespace tops
