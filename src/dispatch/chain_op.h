// The private ops that run a plan's fused steps, and which ops can be the links of a chain. base/chain.h and
// base/fused_product.h have what kernels see.
#pragma once

#include "base/chain.h"
#include "base/elementwise.h"
#include "base/layout_rule.h"
#include "dispatch/op.h"

namespace tops {

std::unique_ptr<tops_op> make_chain_op();
std::unique_ptr<tops_op> make_product_op();
std::unique_ptr<tops_op> make_stack_op();

// Null unless the op is built in, and made from an elementwise formula.
const ElementwiseSpec* elementwise_spec(const tops_op& op);

bool is_cast(const tops_op& op);

// It is `Recorded` unless all that can run this pass on the CPU is built in.
LayoutRule layout_rule(const tops_op& op, tops_pass pass);

// A kernel may make one pass for each gradient, and a later pass must still find the output gradient. This
// says whether the kernel is known to read all of that before a gradient in its place changes it.
bool overwrites_last(const tops_op& op, const tops_device& device);

}  // namespace tops
