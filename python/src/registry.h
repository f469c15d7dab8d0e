// What the library says of itself, as the plain tuples that _registry.py gives names to.
#pragma once

#include "errors.h"

namespace tops::python {

void bind_registry(nb::module_& module);

}  // namespace tops::python
