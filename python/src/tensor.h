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
struct Symbol;
tops_tensor* handle_of(const Symbol& symbol);

struct Tensor {
  TensorRef handle;
  std::shared_ptr<const Origin> origin = nullptr;  // null unless the memory is another library's
  std::shared_ptr<Symbol> symbol = nullptr;        // if a trace made the tensor; it then has the handle

  tops_tensor* get() const { return symbol ? handle_of(*symbol) : handle.get(); }
};

inline TensorRef retain(const tops_tensor* tensor) {
  return TensorRef(tops_tensor_retain(const_cast<tops_tensor*>(tensor)));
}

inline bool is_dense(const tops_tensor* x) { return tops_tensor_kind(x) == TOPS_KIND_DENSE; }
// Asking for a constant's address makes a copy of it, or discards its derived forms. So the package never
// does, except for a user who asks for the memory.
inline bool is_constant(const tops_tensor* x) { return tops_tensor_is_constant(x) != 0; }
// Whether it holds floats or complex numbers.
bool is_inexact(const tops_tensor* x);
// Whether it is dense or a symbol, and is on another device than this.
bool is_elsewhere(const tops_tensor* x, const tops_device* device);

// Calls a C function whose last parameter receives a tensor.
template <class Function, class... Arguments> TensorRef make(Function function, Arguments... arguments) {
  tops_tensor* tensor = nullptr;
  check(function(arguments..., &tensor));
  return TensorRef(tensor);
}

// The same memory and layout as `dtype`, in a storage of its own that calls `release` as tops_tensor_wrap
// does.
TensorRef wrap_again(const tops_tensor* tensor, tops_dtype dtype, void (*release)(void*), void* context);
// The same memory as `dtype`, in a tensor that holds `x`. A constant has none to share.
TensorRef alias_of(const tops_tensor* x, tops_dtype dtype, bool is_read_only);

// Null unless `object` is a Tensor.
const Tensor* as_tensor(nb::handle object);
tops_tensor* tensor_of(nb::handle object);
nb::object to_python(Tensor tensor);
inline nb::object to_python(TensorRef tensor) { return to_python(Tensor{std::move(tensor)}); }

// A string that also equals PyTorch's object for the device.
nb::object device_name(const tops_device* device);

void bind_tensors(nb::module_& module);

}  // namespace tops::python
