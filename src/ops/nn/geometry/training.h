// What the losses and the optimisers share between their ops and their kernels.
#pragma once

#include "base/call.h"

namespace tops {

// The choices of a loss's `reduction`, in order.
enum class Reduction { kMean, kSum, kNone };

inline Reduction reduction_of(Call call) { return static_cast<Reduction>(call.attr("reduction").integer); }

// binary_cross_entropy has this input after those of its ElementwiseSpec.
inline constexpr int kPositiveWeights = 3;

// Null if the elementwise op lacks it, or it was left out.
inline const tops_operand* positive_weights(Call call) {
  return call->input_count > kPositiveWeights ? call.input(kPositiveWeights) : nullptr;
}

// An optimiser has the first few of these inputs. Its outputs are the parameter and its states. One that can
// keep a third state has that as its last input and output, and the flag that asks for it as its last
// attribute.
enum class StepSlot { kParam, kGrad, kLr, kFirst, kSecond, kStep, kThird };

inline constexpr int kThirdOutput = 3;

inline bool has_third_state(Call call) { return call->op->output_count > kThirdOutput; }
inline const tops_attr& third_state_flag(Call call) { return *call->attrs[call->op->attr_count - 1]; }

// Null if the op lacks it, or it was left out.
inline const tops_operand* step_input(Call call, StepSlot slot) {
  const int count = call->input_count - (has_third_state(call) ? 1 : 0);
  if (slot == StepSlot::kThird) return has_third_state(call) ? call.input(count) : nullptr;
  return static_cast<int>(slot) < count ? call.input(static_cast<int>(slot)) : nullptr;
}

}  // namespace tops
