// Elementwise ops on the CPU. Each op supplies only a contiguous inner loop (simd/loop.h). The driver in this
// header does the rest: it broadcasts, merges axes, cuts tiles, converts types and shares the work between
// threads.
//
//   driver.h          the driver's entry points
//   tiling.h          its implementation, a template that fused kernels instantiate too
//   tile_plan.h       the tiles of operands that are not simply contiguous
//   elementwise.h     makes an op's loops and its kernel from its formula
//   bound_loop.h      chooses among those loops for a call
//   elementwise.cpp   the forward and backward kernels, and the loops of the cheap ops
//   maths.cpp         the loops of the costly ops
//   special.cpp       the loops of the special functions, and nextafter
//   weighted.cpp      the loops of binary_cross_entropy with a tensor of positive weights
//   cast.cpp          cast and copy
//   generate.cpp      arange, random numbers and dropout; random_stream.h gives its words to the next two
//   permutation.cpp   random_permutation
//   multinomial.cpp   multinomial
//
// An op that is listed in src/formula needs no code here. Any other kernel can run a loop of its own:
//
//   struct Scale {
//     template <class V> static auto bind(const double* attrs) {
//       return [factor = V(attrs[0])](V x) { return x * factor; };
//     }
//   };
//   const double factor = 2;
//   const Loop loop = formula_loop<Scale, float, 1>();
//   run_elementwise(call, loop, std::array{call.input(0)}, *call.output(), &factor);
#pragma once

#include <span>

#include "backends/cpu/simd/loop.h"
#include "base/call.h"

namespace tops::cpu {

// Runs `loop` for every element of `output`. The inputs broadcast to its shape, and the output may be one of
// them. All may have any strides and types.
void run_elementwise(Call call, const Loop& loop, std::span<const tops_operand* const> inputs,
                     const tops_operand& output, const double* attrs = nullptr);

// Copies `from` to `to`, broadcasting it and converting its type as needed.
void copy(Call call, const tops_operand& to, const tops_operand& from, bool saturate = false);

}  // namespace tops::cpu
