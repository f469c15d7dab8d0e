// The index of a model in several .safetensors files, its shards. Hugging Face calls it
// model.safetensors.index.json.
#pragma once

#include <string>
#include <vector>

#include "io/file.h"
#include "io/safetensors_json.h"

namespace tops::io {

struct IndexEntry {
  std::string name;
  // A path from the index's folder that stays inside it. A path has one spelling only.
  std::string shard;
};

struct SafetensorsIndex {
  std::vector<IndexEntry> entries;
  std::vector<MetadataItem> metadata;  // of its strings and integers
};

// Whether the regular `file` starts like a JSON object, and so is no .safetensors file.
bool is_safetensors_index(const InputFile& file);

// Entries and metadata come sorted by name.
SafetensorsIndex read_safetensors_index(const InputFile& file);

}  // namespace tops::io
