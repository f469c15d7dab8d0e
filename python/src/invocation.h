// The arguments of a plan that the caller holds: the arrays, and a key for the nesting and all the rest.
#pragma once

#include <vector>

#include "stream.h"
#include "tensor.h"

namespace tops::python {

class Invocation {
 public:
  // With no `stream`, it takes the default one of the first array that is not on the CPU.
  Invocation(nb::handle args, nb::handle keywords, const Stream* stream);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;

  // In the order of the leaves.
  const std::vector<TensorRef>& arrays() const { return arrays_; }
  const Stream& stream() const { return stream_; }
  // Equal for arrays of the same types, shapes, strides and devices.
  nb::bytes layouts() const;
  // The type, the shape and the device of each array.
  nb::list describe() const;
  nb::tuple key() const { return nb::tuple(key_); }

 private:
  template <class T> void append(const T* value) {
    bytes_.append(reinterpret_cast<const char*>(value), sizeof(T));
  }
  // A shape-only array counts as on the stream's.
  const tops_device* device_of(const tops_tensor* x) const;
  void add(nb::handle node);
  void add_constant(nb::handle value);

  std::vector<TensorRef> arrays_;
  Stream stream_;
  std::string bytes_;  // the first item of the key
  nb::list key_;
};

void bind_invocations(nb::module_& module);

}  // namespace tops::python
