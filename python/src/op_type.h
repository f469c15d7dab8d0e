// tensorops.Op, the callable for one pass of one op.
#pragma once

#include "errors.h"

namespace tops::python {

void bind_ops(nb::module_& module);

}  // namespace tops::python
