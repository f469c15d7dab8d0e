// What a file says of its tensors without their elements being read.
#pragma once

#include <tensorops/io.h>

#include <string>
#include <vector>

#include "client/handles.h"

namespace tops::tools {

using Gguf = client::Owned<tops_gguf, tops_gguf_release>;

inline Gguf open_gguf(const std::string& path) {
  tops_gguf* file = nullptr;
  client::check(tops_gguf_open(path.c_str(), &file));
  return Gguf(file);
}

// How a tensor is stored.
struct Encoding {
  tops_dtype dtype = TOPS_UINT8;
  const char* format = nullptr;  // null for plain elements

  std::string name() const { return format != nullptr ? format : tops_dtype_name(dtype); }
  // In elements of `dtype`. A row has `width` weights.
  int64_t row_size(int64_t width) const {
    return format != nullptr ? width / tops_gguf_block_elements(format) * tops_gguf_block_bytes(format)
                             : width;
  }
};

struct ListedTensor {
  ListedTensor(std::string its_name, const client::Tensor& stored, const char* format = nullptr)
      : name(std::move(its_name)),
        encoding{stored.dtype(), format},
        shape(stored.shape()),
        bytes(stored.count() * tops_dtype_size(stored.dtype())) {
    if (format != nullptr)
      shape.back() = shape.back() / tops_gguf_block_bytes(format) * tops_gguf_block_elements(format);
    for (const int64_t extent : shape) weights *= extent;
  }

  int64_t width() const { return shape.empty() ? 1 : shape.back(); }

  std::string name;
  Encoding encoding;
  client::Shape shape;  // in weights
  int64_t bytes;
  int64_t weights = 1;
};

}  // namespace tops::tools
