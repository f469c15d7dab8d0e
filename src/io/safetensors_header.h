// The part of a .safetensors file that comes before the elements: a length in 8 bytes, then that much JSON.
#pragma once

#include <tensorops/tensorops.h>

#include <string>
#include <string_view>

#include "io/file.h"
#include "io/safetensors_json.h"

namespace tops::io {

// The limit of the format's own reader, so that neither takes a file that the other refuses for it.
inline constexpr int64_t kMaxSafetensorsHeader = 100'000'000;

// TOPS_DTYPE_NONE for a type that this library does not have.
tops_dtype from_safetensors_type(std::string_view type);
std::string_view to_safetensors_type(tops_dtype dtype);

// Leaves the regular `file` at the first element. Entries and metadata come sorted by name. The entries cover
// the rest of the file exactly, and each whose type is known has the bytes that its shape takes.
SafetensorsHeader read_safetensors_header(InputFile& file);

// Padded so that the first element starts a cache line.
std::string format_safetensors_header(const SafetensorsHeader& header);

}  // namespace tops::io
