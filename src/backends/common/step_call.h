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
              given(StepSlot::kGrad), given(StepSlot::kThird)};
    lr = given(StepSlot::kLr);
    step = step_input(call, StepSlot::kStep) != nullptr ? given(StepSlot::kStep) : constant<1>();
    std::copy_n(call->outputs, call->output_count, outputs.begin());
    for (int n = 0; n < std::min<int>(call->op->attr_count, std::ssize(settings)); ++n) {
      const tops_attr& attr = *call->attrs[n];
      settings[n] = attr.type == TOPS_ATTR_FLOAT ? attr.real : static_cast<double>(attr.integer);
      // float32 would lose it, and an eps that became 0 would give 0 / 0.
      if (settings[n] > 0 && settings[n] < std::numeric_limits<float>::min()) type = TOPS_FLOAT64;
    }
    const tops_attr* momentum = call.find_attr("momentum");
    if (momentum != nullptr && momentum->real != 0 &&
        outputs[std::min(call->output_count, kThirdOutput) - 1] == nullptr)
      fail(TOPS_ERROR_SLOTS, "momentum is ", momentum->real, ", so the output new_velocity must be wanted");
    keeps_third = has_third_state(call) && third_state_flag(call).integer != 0;
    if (keeps_third && outputs[kThirdOutput] == nullptr) {
      fail(TOPS_ERROR_SLOTS, third_state_flag(call).name, " is set, so the output ",
           call.find_attr("amsgrad") != nullptr ? "new_max_v" : "new_mean_grad", " must be wanted");
    }
  }

  // After the step: a third state that is wanted but not kept is zeros.
  void finish(Call call) const {
    if (!keeps_third && outputs[kThirdOutput] != nullptr)
      call.run("cast", {constant<0>()}, outputs[kThirdOutput]);
  }

  Dims shape;
  tops_dtype type;
  std::array<const tops_operand*, 5> inputs;  // the parameter, two states, the gradient and the third state
  std::array<const tops_operand*, 4> outputs = {};
  bool keeps_third = false;
  const tops_operand* lr;
  const tops_operand* step;
  std::array<double, 4> settings = {};
};

}  // namespace tops
