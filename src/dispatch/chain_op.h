// The op that runs a fused chain, and which ops can be its links. base/chain.h has what kernels see.
#pragma once

#include "base/chain.h"
#include "base/elementwise.h"
#include "dispatch/op.h"

namespace tops {

std::unique_ptr<tops_op> make_chain_op();

// Null unless the op is built in, and made from an elementwise formula.
const ElementwiseSpec* elementwise_spec(const tops_op& op);

bool is_cast(const tops_op& op);

}  // namespace tops
