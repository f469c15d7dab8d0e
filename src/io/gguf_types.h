// The types of a GGUF file's tensors, which are ggml's.
#pragma once

#include <tensorops/tensorops.h>

#include <cstdint>
#include <string_view>

#include "base/dims.h"

namespace tops::io {

// A plain type is a block of one element, and has no format.
struct GgmlType {
  uint32_t code;
  const char* format;
  int32_t block_elements;
  int32_t block_bytes;
  tops_dtype dtype = TOPS_UINT8;  // of our tensor
};

// Each is null if there is no such type.
const GgmlType* ggml_type_with_code(uint32_t code);
const GgmlType* ggml_block_format(std::string_view format);
const GgmlType* ggml_plain_type(tops_dtype dtype);

// From a shape in weights to that of our tensor, and back. Both fail unless a row is whole blocks.
Dims stored_shape(const GgmlType& type, Dims weights);
Dims weights_shape(const GgmlType& type, Dims stored);

}  // namespace tops::io
