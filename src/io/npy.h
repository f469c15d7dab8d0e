// NumPy's .npy files. tensorops/io.h has the rules.
#pragma once

#include <string>
#include <string_view>

#include "core/tensor.h"
#include "io/file.h"

namespace tops::io {

TensorRef load_npy(const char* path);
TensorRef describe_npy(const char* path);
TensorRef load_npy_rows(const char* path, int64_t start, int64_t stop);
void save_npy(const char* path, const tops_tensor& x);

// For the content of a .npy file that is all of `input`, and so cannot have other arrays appended.
TensorRef read_npy(Input& input);
TensorRef describe_npy(Input& input);

// The header of the file for `x`. Fails if `x` cannot be saved.
std::string npy_header_for(const tops_tensor& x, std::string_view subject);

}  // namespace tops::io
