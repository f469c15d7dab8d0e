// quantized_matmul, with its activations rounded to 8 bits. Its decomposition keeps them exact.
#pragma once

#include "backends/cpu/gemm/epilogue.h"

namespace tops::cpu::quantised {

// Why the kernel does not take a command, or null if it does.
const char* refusal(Call command);

// For commands that share their x. If there are several, each has a GGUF format.
void matmul(Call call, std::span<const Call> commands, const gemm::Stages& stages = {});

}  // namespace tops::cpu::quantised
