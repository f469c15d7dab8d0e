#include "backends/cpu/elementwise/driver.h"

#include <utility>

#include "backends/cpu/elementwise/tiling.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu {

void run_elementwise(Call call, const Loop& loop, std::span<const tops_operand* const> inputs,
                     const tops_operand& output, const double* attrs) {
  run_tiled(call, loop, inputs, output, attrs);
}

void copy(Call call, const tops_operand& to, const tops_operand& from, bool saturate) {
  const Loop cast = cast_loop(to.dtype, from.dtype, saturate);
  if (from.rank > 0 || cast.is_copy) return run_elementwise(call, cast, std::array{&from}, to);
  // One number is converted once, and its bits are copied.
  uint64_t bits = 0;
  if (!call.is_preparing())
    cast.run({{address_of(from)}, {1}, reinterpret_cast<std::byte*>(&bits), nullptr}, 1);
  tops_operand converted = from;
  converted.dtype = to.dtype;
  converted.data = &bits;
  converted.byte_offset = 0;
  run_elementwise(call, cast_loop(to.dtype, to.dtype), std::array{&std::as_const(converted)}, to);
}

}  // namespace tops::cpu
