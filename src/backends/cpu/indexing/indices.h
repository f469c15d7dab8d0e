// The CPU kernels that read or produce indices. This header has the bounds check, which comes before anything
// is written.
//
//   take.cpp       take_along_axis
//   scatter.cpp    scatter and scatter_add
//   sort.cpp       argsort and topk
//   radix_sort.h   radix sort and radix select, which knn uses too
//   counts.cpp     nonzero and histogram
//
// After the check a kernel has only negative indices to deal with. For contiguous indices:
//
//   const auto* indices = reinterpret_cast<const int64_t*>(address_of(checked_indices(call)));
//   const int64_t position = formula::wrapped_index(indices[0], call.input(0)->shape[axis_of(call)]);
#pragma once

#include "base/call.h"

namespace tops::cpu {

// Returns the call's second input as int64. Fails if any index is outside the first input's `axis`.
const tops_operand& checked_indices(Call call);

}  // namespace tops::cpu
