// Exchange of tensors through DLPack 1.x.
#pragma once

#include "core/tensor.h"

namespace tops {

// Owns `managed` only if it succeeds.
TensorRef from_dlpack(DLManagedTensorVersioned& managed);

DLManagedTensorVersioned* to_dlpack(const tops_tensor& given);

}  // namespace tops
