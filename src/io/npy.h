// NumPy's .npy files. tensorops/io.h has the rules.
#pragma once

#include "runtime/tensor.h"

namespace tops::io {

TensorRef load_npy(const char* path);
void save_npy(const char* path, const tops_tensor& x);

}  // namespace tops::io
