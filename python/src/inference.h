// The layouts of the results of the commonest steps, found with no graph. Whatever these functions decline,
// which includes every mistake, a graph judges.
#pragma once

#include "steps.h"

namespace tops::python {

// A placeholder for the view of one, or null.
TensorRef infer_view(const tops_tensor* x, const ViewStep& step);

// Shape-only tensors for all the outputs of a forward call, or none. The inputs are placeholders and scalars.
std::vector<TensorRef> infer_outputs(const Call& call, std::span<const tops_tensor* const> inputs);

// The operands that a call makes. There are none if only a graph can check it, as one that writes a tensor.
std::vector<int> entries_made_by(const CallStep& step);

}  // namespace tops::python
