// Plans the launches of a sort.
#pragma once

#include "backends/gpu/map.h"

namespace tops::gpu {

// Sorts each line of `inputs[0]` along `axis` by the keys that `key` gives. The result has that operand's
// shape, and its strides count entries, of two words: a key and a place. Only a line's first `k` are written.
View sorted_entries(Call call, const MapFunction& key, OperandList inputs, int axis, int64_t k,
                    bool descending);

}  // namespace tops::gpu
