#include "backends/cpu/elementwise/driver.h"

#include "backends/cpu/elementwise/tiling.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu {

void run_elementwise(Call call, const Loop& loop, std::span<const tops_operand* const> inputs,
                     const tops_operand& output, const double* attrs) {
  run_tiled(call, loop, inputs, output, attrs);
}

void copy(Call call, const tops_operand& to, const tops_operand& from, bool saturate) {
  run_elementwise(call, cast_loop(to.dtype, from.dtype, saturate), std::array{&from}, to);
}

}  // namespace tops::cpu
