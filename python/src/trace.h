// Tracing. While a context has a trace, every op that is called there is recorded in its graph.
#pragma once

#include "stream.h"

namespace tops::python {

// The stream that records in this context, or one with no handle. `named` is the op's own stream, or null.
Stream recording_stream(const tops_stream* named);

// Refuses a symbol of any trace but this context's.
void check_in_scope(const tops_tensor* tensor);

void bind_traces(nb::module_& module);

}  // namespace tops::python
