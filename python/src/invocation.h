// The arguments of one call of a compiled function: its arrays, and a key for all that its plan depends on.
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
  nb::tuple key() const { return nb::tuple(key_); }

 private:
  template <class T> void append(const T* values, size_t count = 1) {
    bytes_.append(reinterpret_cast<const char*>(values), count * sizeof(T));
  }
  void add(nb::handle node);
  void add_array(TensorRef array);
  void add_constant(nb::handle value);

  std::vector<TensorRef> arrays_;
  Stream stream_;
  std::string bytes_;  // the last item of the key
  nb::list key_;
};

void bind_invocations(nb::module_& module);

}  // namespace tops::python
