// Python's buffer protocol, in both directions. It is the quickest way to a NumPy array's memory.
#pragma once

#include "tensor.h"

namespace tops::python {

TensorRef import_buffer(nb::handle object);

int export_buffer(PyObject* self, Py_buffer* view, int flags) noexcept;
void release_exported_buffer(PyObject* self, Py_buffer* view) noexcept;

}  // namespace tops::python
