// What the losses and the optimisers share between their ops and their kernels.
#pragma once

#include "base/call.h"

namespace tops {

// The choices of a loss's `reduction`, in order.
enum class Reduction { kMean, kSum, kNone };

inline Reduction reduction_of(Call call) { return static_cast<Reduction>(call.attr("reduction").integer); }

// An optimiser has the first few of these inputs. Its outputs are the parameter and its states.
enum class StepSlot { kParam, kGrad, kLr, kFirst, kSecond, kStep };

// Null if the op lacks it, or it was left out.
inline const tops_operand* step_input(Call call, StepSlot slot) {
  return static_cast<int>(slot) < call->input_count ? call.input(static_cast<int>(slot)) : nullptr;
}

}  // namespace tops
