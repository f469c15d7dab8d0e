// Chooses the loop that runs an elementwise op, and binds its operands. The eager kernels and fused kernels
// both choose here, which is why they give the same bits.
#pragma once

#include <array>
#include <span>

#include "backends/common/formula_call.h"
#include "backends/cpu/simd/machine.h"

namespace tops::cpu {

// All the loops of one op (elementwise.h). The `data` of an elementwise tops_kernel points to one.
struct ElementwiseLoops;

// A loop, with the operands and attributes to run it on.
struct BoundLoop {
  std::span<const tops_operand* const> inputs() const { return std::span(operands).first(loop.input_count); }

  Loop loop;
  std::array<const tops_operand*, kMaxLoopInputs> operands;
  std::array<double, 3> attrs;
};

const ElementwiseSpec& spec_of(const ElementwiseLoops& op);

// `slot` is kForward, or the input whose gradient is wanted.
BoundLoop select_loop(const ElementwiseLoops& op, const FormulaCall& formula, int slot);

// That choice for a call that has positive weights.
BoundLoop select_weighted_loop(const FormulaCall& formula, int slot);

// The same formula in float32, for a fused kernel's machine. They are null if it has none.
const machine::FormulaSteps& select_steps(const ElementwiseLoops& op, int slot);

}  // namespace tops::cpu
