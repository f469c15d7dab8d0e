#include "io/gguf.h"

#include "io/elements.h"

namespace tops::io {
namespace {

// What a file's metadata says of its place in a split model.
struct Split {
  int64_t number = 0;
  int64_t count = 1;
  int64_t tensors = 0;  // in all the parts

  bool operator==(const Split&) const = default;
};

// llama.cpp leaves the keys in a model that it has merged, with a count of 0.
Split split_of(const GgufHeader& header) {
  const int64_t count = integer_for(header.metadata, kPartCountKey, TOPS_ERROR_FORMAT).value_or(1);
  if (count == 0 || count == 1) return {0, 1, std::ssize(header.entries)};
  const auto required = [&](std::string_view key, int64_t most) {
    const std::optional<int64_t> number = integer_for(header.metadata, key, TOPS_ERROR_FORMAT);
    if (!number) fail(TOPS_ERROR_FORMAT, "it is a part of a split model, but has no ", key);
    if (*number < 0 || *number > most)
      fail(TOPS_ERROR_FORMAT, key, " is ", *number, ", but must be from 0 to ", most);
    return *number;
  };
  required(kPartCountKey, kMaxGgufParts);
  return {required(kPartNumberKey, count - 1), count, required(kTotalTensorsKey, kMaxGgufTensors)};
}

void append_to(std::string& text, const Split& split) {
  text +=
      concat("part ", split.number + 1, " of ", split.count, " of a model with ", split.tensors, " tensors");
}

// Adds the file and its entries, and returns its header.
GgufHeader add_part(tops_gguf& opened, const char* path) {
  const KeptFile& file = *opened.parts.emplace_back(std::make_unique<KeptFile>(path));
  GgufHeader header =
      file.if_unchanged([&] { return read_gguf_header(file, opened.arena, opened.header.bytes); });
  opened.header.bytes += header.bytes;
  std::vector<GgufEntry>& entries = opened.header.entries;
  entries.insert(entries.end(), header.entries.begin(), header.entries.end());
  opened.part_numbers.resize(entries.size(), static_cast<int32_t>(opened.parts.size() - 1));
  return header;
}

void add_other_parts(tops_gguf& opened, const Split& first) {
  const std::string suffix = gguf_part_suffix(0, first.count);
  if (first.number != 0)
    fail(TOPS_ERROR_FORMAT, "it is ", first, "; open the first part, whose name ends in ", suffix);
  if (!opened.path.ends_with(suffix))
    fail(TOPS_ERROR_FORMAT, "it is ", first, ", and the others can be found only if its name ends in ",
         suffix);
  const std::vector<GgufEntry>& entries = opened.header.entries;
  for (Split expected = first; ++expected.number < first.count && std::ssize(entries) <= first.tensors;) {
    naming_part(opened.path, expected.number, first.count, [&](const char* path) {
      const Split found = split_of(add_part(opened, path));
      if (found != expected) fail(TOPS_ERROR_FORMAT, "it should be ", expected, ", but is ", found);
    });
  }
  if (std::ssize(entries) != first.tensors) {
    fail(TOPS_ERROR_FORMAT, kTotalTensorsKey, " is ", first.tensors, ", but there are ", entries.size(),
         " tensors up to the end of part ", opened.parts.size());
  }
}

TensorRef describe_entry(const GgufEntry& entry) {
  check_enabled(entry.type->dtype);
  return shape_only_tensor(entry.type->dtype, Dims(entry.shape.data(), std::ssize(entry.shape)));
}

}  // namespace

std::string gguf_part_suffix(int64_t number, int64_t count) {
  const auto five_digits = [](int64_t value) { return concat(100'000 + value).substr(1); };
  return concat("-", five_digits(number + 1), "-of-", five_digits(count), ".gguf");
}

void naming_part(std::string_view first, int64_t number, int64_t count, FunctionRef<void(const char*)> body) {
  if (number == 0) return body(std::string(first).c_str());
  const std::string suffix = gguf_part_suffix(number, count);
  const std::string path = concat(first.substr(0, first.size() - suffix.size()), suffix);
  naming_file(concat("part ", number + 1, " of ", count).c_str(), path.c_str(), [&] { body(path.c_str()); });
}

std::unique_ptr<tops_gguf> open_gguf(const char* path) {
  return naming_file("gguf_open", path, [&] {
    auto opened = std::make_unique<tops_gguf>();
    opened->path = path;
    GgufHeader first = add_part(*opened, path);
    opened->keys = index_by_name(first.metadata, TOPS_ERROR_FORMAT, "metadata keys");
    if (const Split split = split_of(first); split.count > 1) add_other_parts(*opened, split);
    opened->header.metadata = std::move(first.metadata);
    opened->names = index_by_name(opened->header.entries, TOPS_ERROR_FORMAT, "tensors");
    opened->caches = std::vector<TensorCache>(opened->names.size());
    return opened;
  });
}

TensorRef gguf_tensor(const tops_gguf& file, std::string_view name) {
  return naming_file("gguf_tensor", file.path.c_str(), [&] {
    const size_t i = find_tensor(file.names, name).index;
    const GgufEntry& entry = file.header.entries[i];
    const int32_t part = file.part_numbers[i];
    const auto read = [&] { return read_elements(*describe_entry(entry), *file.parts[part], entry.offset); };
    TensorRef x;
    naming_part(file.path, part, std::ssize(file.parts), [&](const char* /*path*/) {
      x = naming("tensor", name, [&] { return file.caches[i].get(read); });
    });
    return x;
  });
}

TensorRef describe_gguf_tensor(const tops_gguf& file, std::string_view name) {
  return naming_file("gguf_describe", file.path.c_str(), [&] {
    const GgufEntry& entry = file.header.entries[find_tensor(file.names, name).index];
    return naming("tensor", name, [&] { return describe_entry(entry); });
  });
}

}  // namespace tops::io
