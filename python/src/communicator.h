// The processes that collective ops run over.
#pragma once

#include "errors.h"

namespace tops::python {

void bind_communicators(nb::module_& module);

}  // namespace tops::python
