// NumPy's .npy files. tensorops/io.h has the rules.
#pragma once

#include "runtime/tensor.h"

namespace tops::io {

TensorRef load_npy(const char* path);
TensorRef describe_npy(const char* path);
TensorRef load_npy_rows(const char* path, int64_t start, int64_t stop);
void save_npy(const char* path, const tops_tensor& x);

}  // namespace tops::io
