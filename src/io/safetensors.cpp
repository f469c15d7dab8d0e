#include "io/safetensors.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "base/checked.h"
#include "core/constant.h"
#include "io/elements.h"
#include "io/file.h"
#include "io/named.h"
#include "io/safetensors_index.h"
#include "platform/atomic_file.h"

namespace tops::io {
namespace {

// ---- Opening ---------------------------------------------------------------------------------------------

class MappedStorage final : public Storage {
 public:
  explicit MappedStorage(const InputFile& file) : mapping_(file) { data = mapping_.data(); }

 private:
  Mapping mapping_;
};

// Another process can write the file, and forms would stop processes from sharing its pages and a model from
// being larger than memory. So a mapping is a constant that has no forms.
Ref<Storage> map_as_constant(const InputFile& file) {
  Ref<Storage> mapping(
      new Constant(Ref<Storage>(new MappedStorage(file)), kCpu, file.size(), Constant::Exposure::Loan));
  mapping->constant->lend_for_good();
  return mapping;
}

// Adds the file to the shards, and returns its header.
SafetensorsHeader add_shard(tops_safetensors& opened, std::string_view name, std::unique_ptr<KeptFile> file,
                            bool map) {
  // Read, never mapped: a file that shrinks meanwhile is then an error and not a signal.
  SafetensorsHeader header = file->if_unchanged([&] { return read_safetensors_header(*file); });
  Shard& shard = opened.shards.emplace_back();
  shard.name = name;
  shard.start = file->size() - file->remaining();
  if (map) {
    shard.mapping = map_as_constant(*file);
  } else {
    shard.file = std::move(file);
  }
  return header;
}

// A key's value is the index's, or else the one on which all shards that have the key agree.
class MergedMetadata {
 public:
  void add_shard(const std::vector<MetadataItem>& items) {
    for (const MetadataItem& item : items) {
      std::optional<std::string>& value = values_.try_emplace(item.name, item.value).first->second;
      if (value != item.value) value.reset();
    }
    if (values_.size() > kMaxMetadata)
      fail(TOPS_ERROR_FORMAT, "the shards have too many metadata keys; the limit is ", kMaxMetadata);
  }

  std::vector<MetadataItem> with_index(const std::vector<MetadataItem>& items) {
    for (const MetadataItem& item : items) values_[item.name] = item.value;
    std::vector<MetadataItem> merged;
    for (const auto& [name, value] : values_) {
      if (value) merged.push_back({name, *value});
    }
    return merged;
  }

 private:
  std::map<std::string, std::optional<std::string>> values_;
};

void add_shards(tops_safetensors& opened, const SafetensorsIndex& index, bool map) {
  std::map<std::string_view, std::vector<size_t>> indices_by_shard;
  for (size_t i = 0; i < index.entries.size(); ++i) indices_by_shard[index.entries[i].shard].push_back(i);
  opened.header.entries.resize(index.entries.size());
  opened.shard_numbers.resize(index.entries.size());
  MergedMetadata metadata;
  for (const auto& [name, indices] : indices_by_shard) {
    const std::string_view shard = name;
    const SafetensorsHeader header = naming("shard", shard, [&] {
      const std::string path = concat(folder_of(opened.path), shard);
      return add_shard(opened, shard, std::make_unique<KeptFile>(path.c_str()), map);
    });
    for (const size_t i : indices) {
      const SafetensorsEntry* entry = find_by_name(header.entries, index.entries[i].name);
      if (entry == nullptr) {
        fail(TOPS_ERROR_FORMAT, "the index puts tensor ", tops::quoted(index.entries[i].name), " in shard ",
             tops::quoted(shard), ", which does not have it");
      }
      opened.header.entries[i] = *entry;
      opened.shard_numbers[i] = static_cast<int32_t>(opened.shards.size() - 1);
    }
    metadata.add_shard(header.metadata);
  }
  opened.header.metadata = metadata.with_index(index.metadata);
}

// ---- Loading ---------------------------------------------------------------------------------------------

TensorRef describe_entry(const SafetensorsEntry& entry) {
  const tops_dtype dtype = from_safetensors_type(entry.type);
  if (dtype == TOPS_DTYPE_NONE)
    fail(TOPS_ERROR_TYPE, "its type, ", excerpt(entry.type), ", is not one that this library has");
  check_enabled(dtype);
  return shape_only_tensor(dtype, Dims(entry.shape.data(), std::ssize(entry.shape)));
}

TensorRef load_entry(const SafetensorsEntry& entry, const Shard& shard, const TensorCache& cache) {
  const TensorRef like = describe_entry(entry);
  const int64_t offset = shard.start + entry.begin;
  if (shard.file) return cache.get([&] { return read_elements(*like, *shard.file, offset); });

  std::byte* first = static_cast<std::byte*>(shard.mapping->data) + offset;
  // The format asks for no alignment, but kernels and DLPack's consumers rely on it.
  if (offset % dtype_size(like->dtype) != 0) {
    return cache.get([&] {
      TensorRef x = create_tensor(kCpu, like->dtype, like->own_shape);
      std::memcpy(x->data, first, byte_count(*x));
      return x;
    });
  }
  TensorRef x = wrap_tensor(first, like->dtype, like->own_shape, like->own_strides, {});
  x->storage = shard.mapping;
  x->read_only = true;
  return x;
}

// ---- Saving ----------------------------------------------------------------------------------------------

// The widest elements go first: the format allows no padding, and so every tensor is aligned without it.
std::vector<NamedTensor> in_file_order(std::span<const char* const> names,
                                       std::span<const tops_tensor* const> tensors) {
  std::vector<NamedTensor> items = named_tensors(names, tensors);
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
    entries.push_back(naming("tensor", item.name, [&] { return entry_of(item, begin); }));
  }
  return entries;
}

std::vector<MetadataItem> metadata_of(std::span<const char* const> keys,
                                      std::span<const char* const> values) {
  if (keys.size() > kMaxMetadata)
    fail(TOPS_ERROR_ARGUMENT, "there are ", keys.size(), " metadata keys; the limit is ", kMaxMetadata);
  std::vector<MetadataItem> metadata;
  metadata.reserve(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    metadata.push_back({element(keys, i, "keys"), element(values, i, "values")});
  }
  sort_by_name(metadata, TOPS_ERROR_ARGUMENT, "metadata keys");
  return metadata;
}

}  // namespace

std::unique_ptr<tops_safetensors> open_safetensors(const char* path, bool map) {
  return naming_file("safetensors_open", path, [&] {
    auto file = std::make_unique<KeptFile>(path);
    auto opened = std::make_unique<tops_safetensors>();
    opened->path = path;
    if (is_safetensors_index(*file)) {
      add_shards(*opened, file->if_unchanged([&] { return read_safetensors_index(*file); }), map);
    } else {
      opened->header = add_shard(*opened, "", std::move(file), map);
      opened->shard_numbers.resize(opened->header.entries.size());
    }
    opened->caches = std::vector<TensorCache>(opened->header.entries.size());
    return opened;
  });
}

TensorRef safetensors_tensor(const tops_safetensors& file, std::string_view name) {
  return naming_file("safetensors_tensor", file.path.c_str(), [&] {
    const SafetensorsEntry& entry = find_tensor(file.header.entries, name);
    const int64_t i = &entry - file.header.entries.data();
    const Shard& shard = file.shards[file.shard_numbers[i]];
    const auto load = [&] {
      return naming("tensor", name, [&] { return load_entry(entry, shard, file.caches[i]); });
    };
    return shard.name.empty() ? load() : naming("shard", shard.name, load);
  });
}

TensorRef describe_safetensors_tensor(const tops_safetensors& file, std::string_view name) {
  return naming_file("safetensors_describe", file.path.c_str(), [&] {
    const SafetensorsEntry& entry = find_tensor(file.header.entries, name);
    return naming("tensor", name, [&] { return describe_entry(entry); });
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
    file.write(text);
    for (const NamedTensor& item : items)
      write_elements(*item.tensor, [&](std::string_view bytes) { file.write(bytes); });
    file.commit();
  });
}

}  // namespace tops::io
