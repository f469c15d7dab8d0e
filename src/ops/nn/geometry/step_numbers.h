// The values that an optimiser's `lr` and `step` may have. Inference checks a scalar, and the kernel a
// tensor.
#pragma once

#include "ops/nn/geometry/training.h"

namespace tops {

struct StepNumber {
  StepSlot slot;
  const char* name;
  double least;

  // `type` is the one that the step computes in.
  void check(double value, tops_dtype type) const {
    if (value >= least && value <= traits(type).largest) return;
    fail(TOPS_ERROR_ARGUMENT, name, " must be finite and ", least, " or more, but is ", value,
         " and the step computes in ", dtype_name(type));
  }
};

inline constexpr StepNumber kLearningRate = {StepSlot::kLr, "lr", 0};
inline constexpr StepNumber kStepCount = {StepSlot::kStep, "step", 1};

}  // namespace tops
