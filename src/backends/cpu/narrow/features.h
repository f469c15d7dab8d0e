// The instruction sets that a micro-kernel may need beyond what every tested processor of its tier has run.
#pragma once

namespace tops::cpu::narrow {

enum class Feature { None, AvxVnni, Avx512Bw, Avx512Vnni, Avx512Bf16, AmxInt8, AmxBf16, ArmDotprod, ArmBf16 };

// Whether the processor has it, and it is on by default or TENSOROPS_CPU_FEATURES names it. The first call
// decides for the life of the process.
bool is_usable(Feature feature);

}  // namespace tops::cpu::narrow
