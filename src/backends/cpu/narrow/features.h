// The instruction sets that a micro-kernel may need beyond what its tier promises.
#pragma once

namespace tops::cpu::narrow {

enum class Feature { None, AvxVnni, Avx512Vnni, Avx512Bf16, AmxInt8, AmxBf16, ArmDotprod, ArmBf16 };

// Whether the processor has it, and TENSOROPS_CPU_FEATURES names it or, without that, it is on by default.
// The first call decides for the life of the process.
bool is_usable(Feature feature);

}  // namespace tops::cpu::narrow
