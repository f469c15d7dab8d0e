// Python's buffer protocol, in both directions. It is the quickest way to a NumPy array's memory.
#pragma once

#include "tensor.h"

namespace tops::python {

TensorRef import_buffer(nb::handle object);
// Its two steps. Buffers have no format for the types of ml_dtypes, whose elements come as unsigned integers.
// The first returns such a type, or else TOPS_DTYPE_NONE.
tops_dtype request_buffer(nb::handle object, Py_buffer* view);
TensorRef wrap_buffer(Py_buffer& view, tops_dtype extension, void (*release)(void* view));

int export_buffer(PyObject* self, Py_buffer* view, int flags) noexcept;
void release_exported_buffer(PyObject* self, Py_buffer* view) noexcept;

}  // namespace tops::python
