// Exchange of tensors through DLPack 1.x, with no copy.
#pragma once

#include "runtime/tensor.h"

namespace tops {

// Owns `managed` only if it succeeds.
TensorRef from_dlpack(DLManagedTensorVersioned& managed);

DLManagedTensorVersioned* to_dlpack(const tops_tensor& tensor);

}  // namespace tops
