// The elementwise driver for complex numbers, which the ordinary one (driver.h) cannot move: they may have 16
// bytes, and are aligned only to a part.
#pragma once

#include "backends/common/complex_call.h"
#include "backends/cpu/simd/loop.h"

namespace tops::cpu {

// The loop reads complex numbers. It writes those, their real type or bools.
void run_complex_loop(Call call, const Loop& loop, const ComplexCall& operands);

}  // namespace tops::cpu
