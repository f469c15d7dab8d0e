#include "io/safetensors.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/checked.h"
#include "io/elements.h"
#include "io/file.h"

namespace tops::io {
namespace {

// ---- Loading ---------------------------------------------------------------------------------------------

// What is left to read of a file.
class MappedStorage final : public Storage {
 public:
  explicit MappedStorage(const InputFile& file) : mapping_(file) {
    data = mapping_.data() + (file.size() - file.remaining());
  }

 private:
  Mapping mapping_;
};

[[noreturn]] void fail_unknown(const tops_safetensors& file, std::string_view name) {
  // A file's names can be of any length and number. The message may list them, and the search for the nearest
  // takes a hundred steps for each byte, so it sees only those that sort nearby.
  constexpr size_t kLongestListed = 256;
  constexpr int64_t kNearby = 1000;
  const std::vector<SafetensorsEntry>& entries = file.header.entries;
  const int64_t place =
      std::ranges::partition_point(entries, [&](const auto& x) { return x.name < name; }) - entries.begin();
  Names known;
  const auto end = std::min<int64_t>(place + kNearby, std::ssize(entries));
  for (auto i = std::max<int64_t>(place - kNearby, 0); i < end; ++i)
    known.push_back(std::string_view(entries[i].name).substr(0, kLongestListed));
  fail(TOPS_ERROR_NOT_FOUND, unknown_name("tensor", name, known));
}

// Puts the tensor's name in front of the message of one of our errors.
template <class Body> auto naming_tensor(std::string_view name, Body body) {
  try {
    return body();
  } catch (const Error& cause) {
    fail(cause.code(), "tensor ", tops::quoted(name), ": ", cause.what());
  }
}

TensorRef tensor_of(const SafetensorsEntry& entry, const Ref<Storage>& elements) {
  const tops_dtype dtype = from_safetensors_type(entry.type);
  if (dtype == TOPS_DTYPE_NONE)
    fail(TOPS_ERROR_TYPE, "its type, ", excerpt(entry.type), ", is not one that this library has");
  check_enabled(dtype);
  const Dims shape(entry.shape.data(), std::ssize(entry.shape));

  std::byte* first = static_cast<std::byte*>(elements->data) + entry.begin;
  TensorRef x;
  if (reinterpret_cast<uintptr_t>(first) % dtype_size(dtype) == 0) {
    x = wrap_tensor(first, dtype, shape, row_major_strides(shape), {});
    x->storage = elements;
  } else {
    // The format asks for no alignment, but kernels and DLPack's consumers rely on it.
    x = create_tensor(kCpu, dtype, shape);
    std::memcpy(x->data, first, entry.end - entry.begin);
  }
  x->read_only = true;
  return x;
}

// ---- Saving ----------------------------------------------------------------------------------------------

struct NamedTensor {
  std::string_view name;
  const tops_tensor* tensor;
};

template <class T> T* element(std::span<T* const> array, size_t index, const char* name) {
  if (array[index] == nullptr) fail(TOPS_ERROR_ARGUMENT, name, "[", index, "] is null");
  return array[index];
}

// The widest elements go first: the format allows no padding, and so every tensor is aligned without it.
std::vector<NamedTensor> in_file_order(std::span<const char* const> names,
                                       std::span<const tops_tensor* const> tensors) {
  std::vector<NamedTensor> items;
  items.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    items.push_back({element(names, i, "names"), element(tensors, i, "tensors")});
  }
  sort_by_name(items, TOPS_ERROR_ARGUMENT, "tensors");
  std::ranges::stable_sort(items, {}, [](const NamedTensor& x) { return -dtype_size(x.tensor->dtype); });
  return items;
}

SafetensorsEntry entry_of(const NamedTensor& item, int64_t begin) {
  const tops_tensor& x = *item.tensor;
  if (item.name == kMetadataName) fail(TOPS_ERROR_ARGUMENT, "the format keeps that name for itself");
  check_on_cpu(x, "it");
  check_enabled(x.dtype);
  return {std::string(item.name),
          std::string(to_safetensors_type(x.dtype)),
          {x.own_shape.begin(), x.own_shape.end()},
          begin,
          checked_add(begin, byte_count(x), "its offset in the file")};
}

std::vector<SafetensorsEntry> entries_of(const std::vector<NamedTensor>& items) {
  std::vector<SafetensorsEntry> entries;
  for (const NamedTensor& item : items) {
    const int64_t begin = entries.empty() ? 0 : entries.back().end;
    entries.push_back(naming_tensor(item.name, [&] { return entry_of(item, begin); }));
  }
  return entries;
}

std::vector<MetadataItem> metadata_of(std::span<const char* const> keys,
                                      std::span<const char* const> values) {
  if (keys.size() > kMostMetadata)
    fail(TOPS_ERROR_ARGUMENT, "there are ", keys.size(), " metadata keys; the limit is ", kMostMetadata);
  std::vector<MetadataItem> metadata;
  metadata.reserve(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    metadata.push_back({element(keys, i, "keys"), element(values, i, "values")});
  }
  sort_by_name(metadata, TOPS_ERROR_ARGUMENT, "metadata keys");
  return metadata;
}

}  // namespace

std::unique_ptr<tops_safetensors> open_safetensors(const char* path) {
  return naming_file("safetensors_open", path, [&] {
    InputFile file(path);
    if (!file.is_regular()) fail(TOPS_ERROR_IO, "it is not a regular file, so it cannot be mapped");
    auto opened = std::make_unique<tops_safetensors>();
    opened->path = path;
    // Read, not mapped: a file that shrinks meanwhile is then an error and not a signal.
    opened->header = read_safetensors_header(file);
    opened->elements = Ref<Storage>(new MappedStorage(file));
    return opened;
  });
}

TensorRef safetensors_tensor(const tops_safetensors& file, std::string_view name) {
  return naming_file("safetensors_tensor", file.path.c_str(), [&] {
    const SafetensorsEntry* entry = find_by_name(file.header.entries, name);
    if (entry == nullptr) fail_unknown(file, name);
    return naming_tensor(name, [&] { return tensor_of(*entry, file.elements); });
  });
}

void save_safetensors(const char* path, std::span<const char* const> names,
                      std::span<const tops_tensor* const> tensors, std::span<const char* const> keys,
                      std::span<const char* const> values) {
  naming_file("safetensors_save", path, [&] {
    const std::vector<NamedTensor> items = in_file_order(names, tensors);
    SafetensorsHeader header;
    header.entries = entries_of(items);
    header.metadata = metadata_of(keys, values);
    const std::string text = format_safetensors_header(header);

    AtomicFile file(path);
    file.write(text.data(), std::ssize(text));
    for (const NamedTensor& item : items) write_elements(file, *item.tensor);
    file.commit();
  });
}

}  // namespace tops::io
