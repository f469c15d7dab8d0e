// Seeded random programs. A seed makes the same calls on tensors and on symbols that are like them.
#pragma once

#include "graph/support.h"

namespace tops::test {

// Numbers between -2 and 2, cast to the type.
Tensor random_tensor(tops_dtype dtype, const Shape& shape, uint64_t seed);

// Of any of these types and of odd layouts; all broadcast to `shape`, and the first has it. They are views of
// what `place` makes of CPU tensors.
Tensors random_inputs(const std::vector<tops_dtype>& dtypes, const Shape& shape, uint64_t seed,
                      const std::function<Tensor(const Tensor&)>& place = std::identity());

struct Trace {
  Tensors results;
  std::vector<std::string> refusals;  // of the calls whose operands did not suit the op
};

// Every elementwise op, forward and backward, with casts, scalars, views and reductions among them.
Trace any_program(const Ops& ops, const Tensors& inputs, uint64_t seed);

// One number that is a smooth function of float matrices of one shape and type.
Tensor smooth_program(const Ops& ops, const Tensors& inputs, uint64_t seed);

}  // namespace tops::test
