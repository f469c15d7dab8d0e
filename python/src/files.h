// .npy, .npz, .safetensors and GGUF files.
#pragma once

#include "errors.h"

namespace tops::python {

void bind_files(nb::module_& module);

}  // namespace tops::python
