// python/src is tensorops._native, the compiled part of the Python package. It uses the public C API alone.
//
//   module, registry, files, communicator  The module, and thin bindings of those parts of the C API
//   op_type, calls, arguments, commands    From Python's arguments to a command and its operands
//   tensor, operand, values                tensorops.Tensor; reading arrays, numbers and names from objects
//   buffer, dlpack, foreign                Sharing memory with other libraries' arrays
//   stream, peer_streams                   Streams, and their order with other libraries' CUDA streams
//   errors, gil, signals                   Exceptions, releasing the interpreter's lock, and Ctrl-C
//   trace*, symbol, tape*, steps           Tracing for compile and grad (docs/internals/graph-compiler.md)
//   graph, outline, sharing, recording     From a tape to a plan that serves many sizes, and the caches
//   data_extents                           Extents that depend on the data
//   array_reads, contents, reach           Noticing and undoing what Python changes during a trace
//   plan, held_tape, invocation, tree      Plans, and the nested arguments of a compiled function
//
// This file has an op's two passes, with arguments as CPython's vectorcall gives them. `ops.add(x, y, out=z)`
// arrives as:
//
//   PyObject* values[] = {x, y, z};
//   call_forward(add, values, 2, names);  // `names` is the tuple ("out",)
#pragma once

#include "arguments.h"

namespace tops::python {

nb::object call_forward(Callee& op, PyObject* const* values, int positional, PyObject* names);
nb::object call_backward(Callee& op, PyObject* const* values, int positional, PyObject* names);

}  // namespace tops::python
