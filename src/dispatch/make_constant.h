// Making a constant from any tensor.
#pragma once

#include "core/stream.h"

namespace tops {

// A row-major copy on the stream's device. It waits for the stream, so that any other may read the copy.
TensorRef finished_copy(tops_stream& stream, const tops_tensor& x);

// As tops_tensor_constant.
TensorRef make_constant(tops_stream& stream, const tops_tensor& x);

}  // namespace tops
