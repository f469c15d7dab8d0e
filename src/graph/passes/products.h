// Makes the steps of base/fused_product.h: a conv, conv_transpose or matmul with the commands that follow it,
// or several matmuls that share their `a`. A quantized_matmul of a GGUF format counts as a matmul. Each of
// these passes comes after fuse_chains, in this order.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

// Gives each product the batch_norm and then the chain that are the only readers of its result.
void fuse_epilogues(Recording& recording, tops_stream& stream, uint32_t trades);

// Joins those of the remaining matmuls that share their `a`.
void join_products(Recording& recording, tops_stream& stream, uint32_t trades);

// Sets Fusion::is_passed_on where one of the two convs is grouped, and so does little work for each element.
// It makes such steps of both.
void mark_stacks(Recording& recording, tops_stream& stream, uint32_t trades);

// Makes such a step of each product that is still alone, since only its kernel is told the trades.
void offer_trades(Recording& recording, tops_stream& stream, uint32_t trades);

}  // namespace tops::graph
