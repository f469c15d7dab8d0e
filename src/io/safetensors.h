// Hugging Face's .safetensors files. tensorops/io.h has the rules.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "io/safetensors_header.h"
#include "runtime/tensor.h"

// Never changed once it is open, so threads share it with no lock.
struct tops_safetensors {
  std::string path;
  tops::io::SafetensorsHeader header;
  tops::Ref<tops::Storage> elements;  // all that follows the header
};

namespace tops::io {

std::unique_ptr<tops_safetensors> open_safetensors(const char* path);
TensorRef safetensors_tensor(const tops_safetensors& file, std::string_view name);

// `tensors` goes with `names`, and `values` with `keys`. Null entries are refused here.
void save_safetensors(const char* path, std::span<const char* const> names,
                      std::span<const tops_tensor* const> tensors, std::span<const char* const> keys,
                      std::span<const char* const> values);

}  // namespace tops::io
