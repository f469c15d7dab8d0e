// matmul, by a narrow product where one applies, and otherwise by the plain GEMM.
#pragma once

#include "backends/cpu/gemm/epilogue.h"

namespace tops::cpu::narrow {

// As gemm::matmul, for commands that share their `a`. `trades` has the tops_trade bits that are allowed.
void matmul(Call call, std::span<const Call> commands, uint32_t trades, const gemm::Stages& stages = {});

}  // namespace tops::cpu::narrow
