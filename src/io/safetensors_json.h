// The JSON text of a .safetensors header, read and written. What its numbers mean is not checked here.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tops::io {

inline constexpr std::string_view kMetadataName = "__metadata__";
// An item can take 6 bytes of the file and 64 of memory.
inline constexpr size_t kMaxMetadata = size_t{1} << 20;

// In the file's terms, so that it also holds a type or a rank that no tensor can have.
struct SafetensorsEntry {
  std::string name;
  std::string type;
  // Past the greatest rank, one more entry has the product of the rest, or 2^63 - 1 if that overflows.
  std::vector<int64_t> shape;
  // In bytes, from the end of the header.
  int64_t begin = 0;
  int64_t end = 0;
};

struct MetadataItem {
  std::string name;
  std::string value;
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;
  std::vector<MetadataItem> metadata;
};

// Keeps the text's order, and names that it repeats. No number is negative, and no string holds a null.
SafetensorsHeader parse_safetensors_json(std::string text);

// Fails on a string that is not UTF-8.
std::string format_safetensors_json(const SafetensorsHeader& header);

}  // namespace tops::io
