// Plans the launches of a sort.
#pragma once

#include "backends/gpu/variants.h"

namespace tops::gpu {

struct Order {
  bool descending = false;
  int bits = 64;  // unsigned integers that are known to be below 2^bits take fewer passes
};

// A stable sort of each line of `x` along `axis`. It writes the first elements of each, as many as the
// outputs hold, and their indices in the line as integers of 32 or 64 bits. One of the outputs may be null.
void sort_lines(Call call, const tops_operand& x, int axis, Order order, const tops_operand* values,
                const tops_operand* indices);

}  // namespace tops::gpu
