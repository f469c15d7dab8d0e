// The kernel of fused chains, and what it takes from the elementwise kernels.
#pragma once

#include "backends/common/formula_call.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/loop.h"

namespace tops::cpu {

struct Elementwise;  // the `data` of those

// A loop, and what it is run on.
struct BoundLoop {
  std::span<const tops_operand* const> inputs() const { return std::span(operands).first(loop.input_count); }

  Loop loop;
  std::array<const tops_operand*, kMaxLoopInputs> operands;
  std::array<double, 3> attrs;
};

const ElementwiseSpec& spec_of(const Elementwise& op);
BoundLoop loop_of(const Elementwise& op, const FormulaCall& formula, int slot);

}  // namespace tops::cpu
