// The one driver of elementwise loops: it broadcasts, merges axes, tiles, converts and threads.
#pragma once

#include <span>

#include "backends/cpu/simd/loop.h"
#include "base/call.h"

namespace tops::cpu {

// Runs `loop` for every element of `output`. The inputs broadcast to its shape, and the output may be one of
// them. All may have any strides and types.
void map(Call call, const Loop& loop, std::span<const tops_operand* const> inputs, const tops_operand& output,
         const double* attrs = nullptr);

// The map of a cast.
void copy(Call call, const tops_operand& to, const tops_operand& from, bool saturate = false);

}  // namespace tops::cpu
