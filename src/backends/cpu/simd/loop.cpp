#include "backends/cpu/simd/loop.h"

#include "backends/cpu/simd/body.h"

namespace tops::cpu {

void Loop::run(const LoopArgs& args, int64_t count) const { run_padded(*this, args, count); }

}  // namespace tops::cpu
