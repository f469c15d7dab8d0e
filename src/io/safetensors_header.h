// The part of a .safetensors file that comes before the elements: a length in 8 bytes, then that much JSON.
#pragma once

#include <tensorops/tensorops.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"
#include "io/safetensors_json.h"
#include "runtime/names.h"

namespace tops::io {

// TOPS_DTYPE_NONE for a type that this library does not have.
tops_dtype from_safetensors_type(std::string_view type);
std::string_view to_safetensors_type(tops_dtype dtype);

// Leaves the regular `file` at the first element. Entries and metadata come sorted by name. The entries cover
// the rest of the file exactly, and each whose type is known has the bytes that its shape takes.
SafetensorsHeader read_safetensors_header(InputFile& file);

// Padded so that the first element starts a cache line.
std::string format_safetensors_header(const SafetensorsHeader& header);

// Fails with `code` if two have the same name. `what` is their plural.
template <class Item> void sort_by_name(std::vector<Item>& items, tops_code code, const char* what) {
  std::sort(items.begin(), items.end(), [](const Item& a, const Item& b) { return a.name < b.name; });
  const auto twin = std::ranges::adjacent_find(items, {}, &Item::name);
  if (twin != items.end()) fail(code, "two ", what, " are named ", tops::quoted(twin->name));
}

// Null if there is none.
template <class Item> const Item* find_by_name(const std::vector<Item>& sorted, std::string_view name) {
  const auto found = std::ranges::partition_point(sorted, [&](const Item& item) { return item.name < name; });
  return found != sorted.end() && found->name == name ? &*found : nullptr;
}

}  // namespace tops::io
