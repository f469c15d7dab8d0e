// `tensorops inspect`: the metadata and the tensors of a file, without reading an element.
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <system_error>

#include "tools/cli/commands.h"
#include "tools/cli/listing.h"

namespace tops::tools {
namespace {

using client::Tensor;

struct Listing {
  const char* kind;
  Entries metadata = {};
  std::vector<ListedTensor> tensors = {};
  Entries unreadable = {};  // names, and why
};

// ---- Metadata --------------------------------------------------------------------------------------------

std::string brief_string(std::string_view text, size_t most) {
  if (text.size() <= most) return '"' + printable(text) + '"';
  size_t end = most;
  while (end + 3 > most && (text[end] & 0xc0) == 0x80) --end;  // not within a character
  return '"' + printable(text.substr(0, end)) + "\"... (" + with_commas(text.size()) + " bytes)";
}

constexpr size_t kShownOfString = 60;
constexpr size_t kShownOfItem = 20;
constexpr int64_t kShownItems = 4;

std::string brief_item(const tops_gguf_value& value, int64_t index) {
  int64_t integer = 0;
  if (const char* text = tops_gguf_value_string(&value, index, &integer))
    return brief_string({text, static_cast<size_t>(integer)}, value.is_array ? kShownOfItem : kShownOfString);
  if (value.type == TOPS_GGUF_ARRAY) return "[...]";
  if (value.type == TOPS_GGUF_UINT64) return std::to_string(static_cast<const uint64_t*>(value.items)[index]);
  if (tops_gguf_value_int(&value, index, &integer)) {
    if (value.type == TOPS_GGUF_BOOL) return integer != 0 ? "true" : "false";
    return std::to_string(integer);
  }
  double number = 0;
  tops_gguf_value_float(&value, index, &number);
  std::ostringstream text;
  text << std::setprecision(value.type == TOPS_GGUF_FLOAT32 ? 7 : 15) << number;
  return text.str();
}

std::string brief_value(const tops_gguf_value& value) {
  if (!value.is_array) return brief_item(value, 0);
  Strings items;
  for (int64_t i = 0; i < std::min(value.count, kShownItems); ++i) items.push_back(brief_item(value, i));
  if (value.count <= kShownItems) return '[' + join(items, ", ") + ']';
  return '[' + join(items, ", ") + ", ...] (" + with_commas(value.count) + " items)";
}

// ---- Reading each format ---------------------------------------------------------------------------------

// A file may hold tensors that this library cannot load beside those that it can.
template <class File, class Describe>
void add_tensor(Listing& listing, const File& file, Describe describe, const char* name,
                const char* format = nullptr) {
  try {
    listing.tensors.emplace_back(name, Tensor::make(describe, file.get(), name), format);
  } catch (const client::Error& error) {
    if (error.code() == TOPS_ERROR_IO || error.code() == TOPS_ERROR_MEMORY) throw;
    listing.unreadable.push_back({printable(name), printable(error.what())});
  }
}

Listing list_gguf(const std::string& path) {
  const Gguf file = open_gguf(path);
  Listing listing{"a GGUF file"};
  for (int32_t i = 0; const char* key = tops_gguf_metadata_key(file.get(), i); ++i)
    listing.metadata.push_back({printable(key), brief_value(*tops_gguf_metadata(file.get(), key))});
  for (int32_t i = 0; const char* name = tops_gguf_name(file.get(), i); ++i)
    add_tensor(listing, file, tops_gguf_describe, name, tops_gguf_format(file.get(), name));
  return listing;
}

Listing list_safetensors(const std::string& path) {
  tops_safetensors* opened = nullptr;
  client::check(tops_safetensors_open(path.c_str(), &opened));
  const client::Owned<tops_safetensors, tops_safetensors_release> file(opened);
  Listing listing{"a .safetensors file or index"};
  for (int32_t i = 0; const char* key = tops_safetensors_metadata_key(opened, i); ++i)
    listing.metadata.push_back(
        {printable(key), brief_string(tops_safetensors_metadata(opened, key), kShownOfString)});
  for (int32_t i = 0; const char* name = tops_safetensors_name(opened, i); ++i)
    add_tensor(listing, file, tops_safetensors_describe, name);
  return listing;
}

Listing list_npz(const std::string& path) {
  tops_npz* opened = nullptr;
  client::check(tops_npz_open(path.c_str(), &opened));
  const client::Owned<tops_npz, tops_npz_release> file(opened);
  Listing listing{"a .npz file"};
  for (int32_t i = 0; const char* name = tops_npz_name(opened, i); ++i)
    add_tensor(listing, file, tops_npz_describe, name);
  return listing;
}

Listing list_npy(const std::string& path) {
  Listing listing{"a .npy file"};
  listing.tensors.emplace_back(std::filesystem::path(path).stem().string(),
                               Tensor::make(tops_npy_describe, path.c_str()));
  return listing;
}

// The content decides. Failing that the name does, so that the right reader says what is wrong.
Listing list_file(const std::string& path) {
  struct Reader {
    std::string_view magic;
    std::string_view extension;
    Listing (*list)(const std::string&);
  };
  constexpr auto kReaders = std::to_array<Reader>({{"GGUF", ".gguf", list_gguf},
                                                   {"\x93NUMPY", ".npy", list_npy},
                                                   {"PK\3\4", ".npz", list_npz},
                                                   {"PK\5\6", ".npz", list_npz}});
  std::error_code unknown;
  if (std::filesystem::is_other(path, unknown) || std::filesystem::is_directory(path, unknown))
    throw std::runtime_error(path + ": it must be a regular file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), path + ": cannot open the file");
  std::string start(9, '\0');
  file.read(start.data(), std::ssize(start));
  for (const Reader& reader : kReaders) {
    if (start.starts_with(reader.magic)) return reader.list(path);
  }
  for (const Reader& reader : kReaders) {
    if (path.ends_with(reader.extension)) return reader.list(path);
  }
  // These two have no magic, but their JSON starts at the first byte or after the eighth.
  if (path.ends_with(".safetensors") || path.ends_with(".json") || start.front() == '{' ||
      start.back() == '{')
    return list_safetensors(path);
  throw std::runtime_error(path +
                           ": it is not a GGUF, .safetensors, .npz or .npy file, or a .safetensors index");
}

// ---- Printing --------------------------------------------------------------------------------------------

// The first `left` columns are aligned to the left, and the others to the right. Nothing is wrapped, so that
// each row is a line for grep.
void print_table(const char* heading, const std::vector<Strings>& rows, size_t left) {
  constexpr size_t kWidestAligned = 72;
  if (rows.empty()) return;
  std::vector<size_t> widths(rows[0].size());
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].size() <= kWidestAligned) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  if (left == widths.size()) widths.back() = 0;
  std::cout << '\n' << heading << '\n';
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      std::cout << "  " << (i < left ? std::left : std::right) << std::setw(static_cast<int>(widths[i]))
                << row[i];
    std::cout << '\n';
  }
}

void print_entries(const char* heading, const Entries& entries) {
  std::vector<Strings> rows;
  for (const Entry& entry : entries) rows.push_back({entry.label, entry.text});
  print_table(heading, rows, 2);
}

void print_tensors(const std::vector<ListedTensor>& tensors) {
  std::vector<Strings> rows;
  for (const ListedTensor& x : tensors) {
    Strings extents;
    for (const int64_t extent : x.shape) extents.push_back(std::to_string(extent));
    rows.push_back({printable(x.name), x.encoding.name(), '[' + join(extents, ", ") + ']',
                    byte_size(static_cast<double>(x.bytes))});
  }
  print_table("Tensors", rows, 3);
}

struct Total {
  uint64_t tensors = 0;
  uint64_t weights = 0;
  uint64_t bytes = 0;

  Strings row(const std::string& label) const {
    std::ostringstream bits;
    bits << std::fixed << std::setprecision(2)
         << 8 * static_cast<double>(bytes) / static_cast<double>(std::max<uint64_t>(weights, 1));
    return {label, with_commas(tensors), with_commas(weights), byte_size(static_cast<double>(bytes)),
            bits.str()};
  }
};

void print_totals(const std::vector<ListedTensor>& tensors) {
  std::map<std::string, Total> by_type;
  Total all;
  for (const ListedTensor& x : tensors) {
    for (Total* total : {&by_type[x.encoding.name()], &all}) {
      total->tensors += 1;
      total->weights += x.weights;
      total->bytes += x.bytes;
    }
  }
  std::vector<Strings> rows = {{"type", "tensors", "elements", "size", "bits each"}};
  for (const auto& [type, total] : by_type) rows.push_back(total.row(type));
  rows.push_back(all.row("all"));
  print_table("Totals", rows, 1);
}

}  // namespace

int run_inspect(const std::string& path) {
  const Listing listing = list_file(path);
  std::cout << printable(path) << ": " << listing.kind << '\n';
  print_entries("Metadata", listing.metadata);
  print_tensors(listing.tensors);
  print_entries("Tensors that cannot be loaded", listing.unreadable);
  print_totals(listing.tensors);
  return 0;
}

}  // namespace tops::tools
