// matmul, for the kernel that gives it an epilogue.
#pragma once

#include "backends/cpu/gemm/epilogue.h"

namespace tops::cpu::gemm {

// Runs `commands` in one parallel loop. Each has the operands and attributes of a matmul, and the core's
// services come from `call`. There are up to kMaxProducts, and several must all be of floats that sum in one
// type.
//
// The stages have no bias or norm. Unless they are empty there is one command, which `takes_stages`.
void matmul(Call call, std::span<const Call> commands, const Stages& stages = {});

// False if the kernel computes the result transposed, or in pieces too small for stages.
bool takes_stages(Call command);

}  // namespace tops::cpu::gemm
