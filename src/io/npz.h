// NumPy's .npz files: zip archives of .npy files. tensorops/io.h has the rules.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/named.h"
#include "io/tensor_cache.h"
#include "io/zip_reader.h"

// Only the caches change once it is open.
struct tops_npz {
  explicit tops_npz(const char* file_path) : path(file_path), file(file_path) {}

  std::string path;
  tops::io::KeptFile file;
  // These three go together, in the archive's order.
  std::vector<tops::io::ZipMember> members;
  std::vector<std::string> names;
  std::vector<tops::io::TensorCache> caches;
  std::vector<tops::io::NameIndex> by_name;  // sorted by name
};

namespace tops::io {

std::unique_ptr<tops_npz> open_npz(const char* path);
TensorRef npz_tensor(const tops_npz& archive, std::string_view name);
TensorRef describe_npz_tensor(const tops_npz& archive, std::string_view name);

// `tensors` goes with `names`. Null entries are refused here.
void save_npz(const char* path, std::span<const char* const> names,
              std::span<const tops_tensor* const> tensors, bool compress);

}  // namespace tops::io
