// The kernel of fused chains, and what it takes from the elementwise kernels.
#pragma once

#include "backends/common/formula_call.h"
#include "backends/cpu/loop.h"

namespace tops::cpu {

struct Elementwise;  // the `data` of those

const ElementwiseSpec& spec_of(const Elementwise& op);
Loop loop_of(const Elementwise& op, const FormulaCall& formula, int slot);

std::span<const tops_kernel> chain_kernels();

}  // namespace tops::cpu
