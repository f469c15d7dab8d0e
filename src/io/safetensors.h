// Hugging Face's .safetensors files. tensorops/io.h has the rules.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "io/safetensors_header.h"
#include "io/tensor_cache.h"

namespace tops::io {

// One .safetensors file, which is either kept open or mapped.
struct Shard {
  std::string name;  // in the index, if there is one
  std::unique_ptr<const KeptFile> file;
  Ref<Storage> mapping;
  int64_t start = 0;  // of the elements
};

}  // namespace tops::io

// Only the caches change once it is open.
struct tops_safetensors {
  std::string path;
  tops::io::SafetensorsHeader header;
  std::vector<tops::io::Shard> shards;
  // These two go with the header's entries.
  std::vector<int32_t> shard_numbers;
  std::vector<tops::io::TensorCache> caches;
};

namespace tops::io {

// `path` is a .safetensors file or an index.
std::unique_ptr<tops_safetensors> open_safetensors(const char* path, bool map);
TensorRef safetensors_tensor(const tops_safetensors& file, std::string_view name);
TensorRef describe_safetensors_tensor(const tops_safetensors& file, std::string_view name);

// `tensors` goes with `names`, and `values` with `keys`. Null entries are refused here.
void save_safetensors(const char* path, std::span<const char* const> names,
                      std::span<const tops_tensor* const> tensors, std::span<const char* const> keys,
                      std::span<const char* const> values);

}  // namespace tops::io
