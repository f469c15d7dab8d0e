// The typed values of a GGUF file's metadata, and the keys that say how the file itself is laid out.
#pragma once

#include <tensorops/io.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tops::io {

inline constexpr std::string_view kAlignmentKey = "general.alignment";
inline constexpr std::string_view kPartNumberKey = "split.no";
inline constexpr std::string_view kPartCountKey = "split.count";
inline constexpr std::string_view kTotalTensorsKey = "split.tensors.count";

struct GgufPair {
  std::string_view name;  // followed by a null byte
  tops_gguf_value value;
};

// TOPS_DTYPE_NONE unless the type is a number or a bool.
tops_dtype number_type(tops_gguf_type type);

// Each is empty or null unless the value has such an item.
std::optional<int64_t> int_item(const tops_gguf_value& value, int64_t index);
std::optional<double> float_item(const tops_gguf_value& value, int64_t index);
std::optional<std::string_view> string_item(const tops_gguf_value& value, int64_t index);
const tops_gguf_value* array_item(const tops_gguf_value& value, int64_t index);

// Empty if there is no such key. Fails with `code` if its value is not one integer.
std::optional<int64_t> integer_for(std::span<const GgufPair> metadata, std::string_view key, tops_code code);

// What every tensor's offset is a multiple of. Fails with `code` if the metadata's is not allowed.
int64_t alignment_of(std::span<const GgufPair> metadata, tops_code code);

}  // namespace tops::io
