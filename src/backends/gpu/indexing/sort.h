// This folder launches the ops that sort, count, or read and write by index. This header plans the launches
// of a sort, which the scatters use too.
//
//   sort.cpp       sort, argsort and topk
//   indexing.cpp   take_along_axis and the scatters
//   ordered.cpp    searchsorted, unique, repeat_interleave and quantile
//   counts.cpp     nonzero and histogram
//   lists.h        a list of unknown length for each row, as distance/ needs
//
// topk is a sort whose outputs are shorter than its input:
//
//   sort_lines(call, *call.input(0), axis_of(call), {sorts_descending(call)}, call.output(0),
//              call.output(1));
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
