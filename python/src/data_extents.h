// Extents that depend on the data, such as the count of nonzero. In a held plan a graph shows an example in
// their place, which must not reach Python. So each value has the set of its axes that may be such.
#pragma once

#include "steps.h"

namespace tops::python {

// It has many divisors, and is above most indices, so few commands refuse it.
inline constexpr int64_t kExampleExtent = 5040;

AxisSet axes_of_extent(const tops_tensor* x, int64_t extent);
// Those of a view, given those of the tensor that it is of.
AxisSet data_axes_after(const ViewStep& step, AxisSet axes);

// The extent that a dynamic op has given its results. The operands are those of a call that has run.
int64_t data_extent_of(const Call& call, std::span<const tops_tensor* const> operands,
                       const tops_device* device);

}  // namespace tops::python
