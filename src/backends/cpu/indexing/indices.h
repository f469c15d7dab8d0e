// The CPU kernels that read or produce indices. This header has the bounds check, which comes before anything
// is written.
//
//   bands.h          the walk of a gather or a scatter
//   take.cpp         take_along_axis
//   scatter.cpp      scatter and scatter_add, and the gradients that they make
//   scatter_sums.h   the sums of a scatter_add of floats
//   sort.cpp         sort, argsort and topk
//   sort_keys.h      the elements of a line as keys
//   short_lines.h    the order of many short lines
//   top_k.h          the first few of a long line
//   quicksort.h      a vectorised sort of integers
//   radix_sort.h     radix sort and radix select, which knn uses too
//   counts.cpp       nonzero and histogram
//   search.cpp       searchsorted
//   repeat.cpp       repeat and repeat_interleave
//   isin.cpp, one_hot.cpp, unique.cpp, quantile.cpp, scatter_reduce.cpp   the ops of those names
//
// After the check a kernel has only negative indices to deal with. For contiguous indices:
//
//   const tops_operand& checked = checked_indices(call, *call.input(1));
//   const auto* indices = reinterpret_cast<const int64_t*>(address_of(checked));
//   const int64_t position = formula::wrapped_index(indices[0], call.input(0)->shape[axis_of(call)]);
#pragma once

#include "base/call.h"

namespace tops::cpu {

// Returns the indices as int64. Fails if any is outside the `axis` of the call's first input.
const tops_operand& checked_indices(Call call, const tops_operand& given);
// The same for an axis of that extent.
const tops_operand& checked_indices(Call call, const tops_operand& given, int64_t extent);

// The elements of a row-major tensor of int64, or null if there is no tensor.
inline int64_t* int64s_of(const tops_operand* x) {
  return x != nullptr ? reinterpret_cast<int64_t*>(address_of(*x)) : nullptr;
}

}  // namespace tops::cpu
