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

std::vector<const tops_op*> elementwise_ops();

enum class Overwrites { No, Yes };

// Every elementwise op, forward and backward, with casts, scalars, views and reductions among them.
Trace any_program(const Ops& ops, const Tensors& inputs, uint64_t seed,
                  Overwrites overwrites = Overwrites::No);

// One number that is a smooth function of float matrices of one shape and type.
Tensor smooth_program(const Ops& ops, const Tensors& inputs, uint64_t seed);

// Likewise for matrices of 4 columns, with writes to its results. It uses only ops that have gradients of
// gradients. `rows` is a number or a token. `between` is called between the steps, and is given a random
// number.
Tensor overwriting_program(
    const Ops& ops, const Tensors& inputs, int64_t rows, uint64_t seed,
    const std::function<void(int64_t)>& between = [](int64_t) {});

// The weights of network_program, for images of this rank and this many channels, which must be even.
// The last has no gradient.
Tensors network_weights(tops_dtype dtype, int rank, int64_t channels, uint64_t seed);

// Convs, pools, norms and products, among views, writes and ops whose bits depend on strides. All keep the
// shape of images[0], whose spatial extents must be even, and to which images[1] broadcasts. `shape` is that
// one, with tokens where it varies. The last result is a number that depends on the others.
Tensors network_program(const Ops& ops, const Tensors& images, const Tensors& weights, const Shape& shape,
                        uint64_t seed);

}  // namespace tops::test
