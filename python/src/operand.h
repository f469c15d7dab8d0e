// Whatever Python passes as an operand, as a handle of the C API. Elements are never copied.
#pragma once

#include <array>
#include <span>

#include "tensor.h"

namespace tops::python {

// A Tensor, or an object with `__dlpack__` or a buffer.
bool is_array(nb::handle object);
// `stream` will use the array; null is its device's default. The handle is for one call: Python code that
// runs later could resize the array or replace its storage.
TensorRef read_array(nb::handle object, const tops_stream* stream);
// The same, but null if `object` is no array.
TensorRef try_array(nb::handle object, const tops_stream* stream);
// The same as read_array, for any length of time.
Tensor keep_array(nb::handle object, const tops_stream* stream);
// An array or a number.
TensorRef read_operand(nb::handle object, const tops_stream* stream);

// Other libraries' arrays on the CPU, for a call that is over when it returns. A loan is cheaper than an
// import, since its handle keeps nothing alive. The caller holds the array, and the handle must not outlive
// this.
class Loans {
 public:
  Loans() {}  // NOLINT(modernize-use-equals-default): the buffers stay uninitialised
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans() {
    for (Py_buffer& view : std::span(buffers_).first(count_)) PyBuffer_Release(&view);
  }

  // Null if `object` must be read in another way.
  TensorRef borrow(nb::handle object);

 private:
  std::array<Py_buffer, 4> buffers_;
  size_t count_ = 0;
};

}  // namespace tops::python
