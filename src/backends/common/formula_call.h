// The runs of an elementwise op's formulas that a call asks for.
#pragma once

#include <limits>

#include "base/call.h"
#include "base/elementwise.h"

namespace tops {

inline constexpr int kForward = -1;  // in place of the slot of the input whose gradient is wanted

// The operands of one formula, with constants in place of the absent ones.
class FormulaCall {
 public:
  FormulaCall(Call call, const ElementwiseSpec& spec, int slot)
      : output(slot == kForward ? *call.output() : *call.input_grad(slot)) {
    const Gradient reads = slot == kForward ? Gradient{kReadsAll} : spec.inputs[slot].gradient;
    if (slot != kForward) add(call.output_grad(), Absent::Refused);
    for (int i = 0; i < call->input_count; ++i) {
      if ((reads & (kReadsX << i)) != 0) add(call.input(i), spec.inputs[i].absent);
    }
    if ((reads & kReadsOutput) != 0) add(call.output(), Absent::Refused);
    type = working_type(spec.typing, inputs(), output.dtype);
    for (int i = 0; i < call->op->attr_count; ++i) {
      const tops_attr& attr = *call->attrs[i];
      const double omitted = spec.attrs[i].number * facts(output.dtype).largest;
      const double real = is_integer(type) ? 0 : attr.type == TOPS_ATTR_NONE ? omitted : attr.real;
      attrs[i] = spec.attrs[i].type == TOPS_ATTR_FLOAT ? real : static_cast<double>(attr.integer);
    }
    for (int i = 0; i < count_; ++i) {
      if (list_[i] == nullptr) list_[i] = &(constants_[i] = scalar_operand(values_[i]));
    }
  }
  FormulaCall(const FormulaCall&) = delete;
  FormulaCall& operator=(const FormulaCall&) = delete;

  std::span<const tops_operand* const> inputs() const { return {list_.data(), static_cast<size_t>(count_)}; }

  const tops_operand& output;
  tops_dtype type;  // in which the formula runs
  std::array<double, 3> attrs = {};

 private:
  void add(const tops_operand* operand, Absent absent) {
    // The infinities saturate to an integer type's limits.
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    values_[count_] = absent == Absent::Zero ? 0 : absent == Absent::Lowest ? -kInfinity : kInfinity;
    list_[count_++] = operand;
  }

  static constexpr int kMost = 5;  // a gradient, three inputs and the output
  std::array<const tops_operand*, kMost> list_;
  std::array<double, kMost> values_;
  std::array<tops_operand, kMost> constants_;
  int count_ = 0;
};

// Runs the op that takes the place of this one, if there is one.
inline bool run_for_bools(Call call, const ElementwiseSpec& spec) {
  if (spec.for_bools == nullptr || call.output()->dtype != TOPS_BOOL) return false;
  call.run(spec.for_bools, std::span(call->inputs, call->input_count), std::span(call->outputs, 1), {});
  return true;
}

}  // namespace tops
