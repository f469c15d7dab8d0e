// Exchange of tensors through DLPack 1.x, with no copy.
#pragma once

#include "core/tensor.h"

namespace tops {

// Owns `managed` only if it succeeds.
TensorRef from_dlpack(DLManagedTensorVersioned& managed);

DLManagedTensorVersioned* to_dlpack(const tops_tensor& tensor);

// Whoever learns a device tensor's address may drop it with work still queued, which is most often on the
// default stream. So its memory is then released behind that stream too.
void note_exposed(const tops_tensor& tensor);

}  // namespace tops
