// tensorops.Tensor.
#pragma once

#include <memory>

#include "errors.h"

namespace tops::python {

struct ReleaseTensor {
  void operator()(tops_tensor* tensor) const { tops_tensor_release(tensor); }
};
using TensorRef = std::unique_ptr<tops_tensor, ReleaseTensor>;

struct Origin;

struct Tensor {
  TensorRef handle;
  std::shared_ptr<const Origin> origin = nullptr;  // null unless the memory is another library's

  tops_tensor* get() const { return handle.get(); }
};

// Calls a C function whose last parameter receives a tensor.
template <class Function, class... Arguments> TensorRef make(Function function, Arguments... arguments) {
  tops_tensor* tensor = nullptr;
  check(function(arguments..., &tensor));
  return TensorRef(tensor);
}

// The same memory and layout as `dtype`, in a storage of its own that calls `release` as tops_tensor_wrap
// does.
TensorRef wrap_again(const tops_tensor* tensor, tops_dtype dtype, void (*release)(void*), void* context);

// Null unless `object` is a Tensor.
const Tensor* as_tensor(nb::handle object);
tops_tensor* tensor_of(nb::handle object);
nb::object to_python(TensorRef tensor);

// A string that also equals PyTorch's object for the device.
nb::object device_name(const tops_device* device);

void bind_tensors(nb::module_& module);

}  // namespace tops::python
