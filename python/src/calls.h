// The two passes, with arguments as CPython's vectorcall gives them.
#pragma once

#include "arguments.h"

namespace tops::python {

nb::object call_forward(Callee& op, PyObject* const* values, int positional, PyObject* names);
nb::object call_backward(Callee& op, PyObject* const* values, int positional, PyObject* names);

}  // namespace tops::python
