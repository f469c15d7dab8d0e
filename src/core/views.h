// New tensors over the same memory. tensorops.h has the rules of each.
#pragma once

#include <optional>

#include "core/tensor.h"

namespace tops {

// Nothing if that shape, which has as many elements, would need a copy.
std::optional<Dims> reshaped_strides(const tops_tensor& x, const Dims& shape);

TensorRef reshape(const tops_tensor& x, Dims shape);
TensorRef permute(const tops_tensor& x, const Dims& axes);
TensorRef slice(const tops_tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step);
TensorRef broadcast(const tops_tensor& x, const Dims& shape);
TensorRef flip(const tops_tensor& x, int64_t axis);

// One of those with its arguments, for a graph to keep.
struct ViewStep {
  enum class Kind { Same, Reshape, Permute, Slice, Broadcast, Flip };

  TensorRef of(const tops_tensor& x) const;

  Kind kind = Kind::Same;
  Dims arguments;
};

}  // namespace tops
