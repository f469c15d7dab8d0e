// An elementwise op's formulas, as kernel source.
#pragma once

#include <string>

#include "backends/common/formula_call.h"

namespace tops::gpu {

// The `data` of the op's kernel.
struct Elementwise {
  // A call of one formula on lanes of type `lane`. A float attribute goes to `operand` as one more scalar.
  // Any other goes to `option`, with its index.
  template <class Operand, class Option>
  std::string expression(const FormulaCall& call, int slot, std::string_view lane, Operand operand,
                         Option option) const {
    constexpr std::array kMembers = {"forward", "backward", "backward_second", "backward_third",
                                     "backward_fourth"};
    std::string arguments;
    for (const tops_operand* x : call.inputs())
      arguments += concat(arguments.empty() ? "" : ", ", operand(*x));
    for (int i = 0; i < spec.attr_count(); ++i) {
      arguments += ", ";
      arguments += spec.attrs[i].type == TOPS_ATTR_FLOAT ? operand(scalar_operand(call.attrs[i]))
                                                         : option(i, static_cast<int32_t>(call.attrs[i]));
    }
    return concat(call.has_positive_weights ? "WithPositiveWeights" : formula, "::", kMembers[slot + 1], "<",
                  lane, ">(", arguments, ")");
  }

  const char* formula;
  ElementwiseSpec spec;
};

}  // namespace tops::gpu
