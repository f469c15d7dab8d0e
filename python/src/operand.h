// Whatever Python passes as an operand, as a handle of the C API. Elements are never copied.
#pragma once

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

}  // namespace tops::python
