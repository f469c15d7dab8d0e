// Reads the call of an optimiser's step.
#pragma once

#include <limits>

#include "layout/broadcast.h"
#include "ops/nn/geometry/step_numbers.h"

namespace tops {

struct StepCall {
  // A state that is absent reads as 0, and is not written.
  explicit StepCall(Call call) : shape(shape_of(*call.output())), type(working_float(call)) {
    const auto given = [&](StepSlot slot) {
      const tops_operand* x = step_input(call, slot);
      return x != nullptr ? x : constant<0>();
    };
    inputs = {given(StepSlot::kParam), given(StepSlot::kFirst), given(StepSlot::kSecond),
              given(StepSlot::kGrad)};
    lr = given(StepSlot::kLr);
    step = step_input(call, StepSlot::kStep) != nullptr ? given(StepSlot::kStep) : constant<1>();
    std::copy_n(call->outputs, call->output_count, outputs.begin());
    for (int n = 0; n < call->op->attr_count; ++n) {
      const tops_attr& attr = *call->attrs[n];
      settings[n] = attr.type == TOPS_ATTR_FLOAT ? attr.real : static_cast<double>(attr.integer);
      // float32 would lose it, and an eps that became 0 would give 0 / 0.
      if (settings[n] > 0 && settings[n] < std::numeric_limits<float>::min()) type = TOPS_FLOAT64;
    }
    const tops_attr* momentum = call.find_attr("momentum");
    if (momentum != nullptr && momentum->real != 0 && outputs[call->output_count - 1] == nullptr)
      fail(TOPS_ERROR_SLOTS, "momentum is ", momentum->real, ", so the output new_velocity must be wanted");
  }

  Dims shape;
  tops_dtype type;
  std::array<const tops_operand*, 4> inputs;  // the parameter, its states and its gradient
  std::array<const tops_operand*, 3> outputs = {};
  const tops_operand* lr;
  const tops_operand* step;
  std::array<double, 4> settings = {};
};

}  // namespace tops
