// Reading llama.cpp's GGUF files, whole or in parts. tensorops/io.h has the rules.
//
//   gguf_header.h     The layout of one file, and its parser
//   gguf_metadata.h   Typed values
//   gguf_types.h      The types of tensors
//   gguf_writer.h     Writing
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "io/gguf_header.h"
#include "io/named.h"
#include "io/tensor_cache.h"

// Only the caches change once it is open.
struct tops_gguf {
  std::string path;
  tops::io::Arena arena;
  tops::io::GgufHeader header;  // the first part's metadata, and the entries of all
  std::vector<std::unique_ptr<const tops::io::KeptFile>> parts;
  // These two go with the header's entries.
  std::vector<int32_t> part_numbers;
  std::vector<tops::io::TensorCache> caches;
  // Sorted by name.
  std::vector<tops::io::NameIndex> names;
  std::vector<tops::io::NameIndex> keys;
};

namespace tops::io {

// split.count is a uint16.
inline constexpr int64_t kMaxGgufParts = UINT16_MAX;

// As in "-00001-of-00003.gguf", for the part whose `number` is 0.
std::string gguf_part_suffix(int64_t number, int64_t count);

// Calls `body` with the path of a part of the model whose first part is at `first`. The path of a later part
// is put in front of an error's message.
void naming_part(std::string_view first, int64_t number, int64_t count, FunctionRef<void(const char*)> body);

std::unique_ptr<tops_gguf> open_gguf(const char* path);
TensorRef gguf_tensor(const tops_gguf& file, std::string_view name);
TensorRef describe_gguf_tensor(const tops_gguf& file, std::string_view name);

}  // namespace tops::io
