// tensorops.Tensor.
#pragma once

#include <memory>

#include "errors.h"

namespace tops::python {

struct ReleaseTensor {
  void operator()(tops_tensor* tensor) const { tops_tensor_release(tensor); }
};
using TensorRef = std::unique_ptr<tops_tensor, ReleaseTensor>;

struct Tensor {
  TensorRef handle;

  tops_tensor* get() const { return handle.get(); }
};

// Calls a C function whose last parameter receives a tensor.
template <class Function, class... Arguments> TensorRef make(Function function, Arguments... arguments) {
  tops_tensor* tensor = nullptr;
  check(function(arguments..., &tensor));
  return TensorRef(tensor);
}

// Null unless `object` is a Tensor.
tops_tensor* tensor_of(nb::handle object);
nb::object to_python(TensorRef tensor);

void bind_tensors(nb::module_& module);

}  // namespace tops::python
