// New tensors over the same memory. tensorops.h has the rules of each.
#pragma once

#include "runtime/tensor.h"

namespace tops {

TensorRef reshape(const tops_tensor& x, Dims shape);
TensorRef permute(const tops_tensor& x, const Dims& axes);
TensorRef slice(const tops_tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step);
TensorRef broadcast(const tops_tensor& x, const Dims& shape);
TensorRef flip(const tops_tensor& x, int64_t axis);

}  // namespace tops
