// GGUF files that are put together by hand, and the lists that a save takes.
#pragma once

#include "io/files.h"

namespace tops::test {

using Gguf = client::Owned<tops_gguf, tops_gguf_release>;

inline Gguf open_gguf(const std::string& path) {
  tops_gguf* file = nullptr;
  client::check(tops_gguf_open(path.c_str(), &file));
  return Gguf(file);
}

inline client::Tensor get(const Gguf& file, const std::string& name) {
  return client::Tensor::make(tops_gguf_tensor, file.get(), name.c_str());
}

// It points into what it is given.
struct GgufLists {
  GgufLists() = default;
  explicit GgufLists(const Gguf& file) {
    for (int32_t i = 0; const char* name = tops_gguf_name(file.get(), i); ++i)
      add(name, get(file, name), tops_gguf_format(file.get(), name));
    for (int32_t i = 0; const char* key = tops_gguf_metadata_key(file.get(), i); ++i)
      set(key, *tops_gguf_metadata(file.get(), key));
  }

  GgufLists& add(const char* name, const client::Tensor& x, const char* format = nullptr) {
    names.push_back(name);
    tensors.push_back(x);
    formats.push_back(format);
    return *this;
  }

  GgufLists& set(const char* key, const tops_gguf_value& value) {
    keys.push_back(key);
    values.push_back(&value);
    return *this;
  }

  // `function` is tops_gguf_save, or tops_gguf_writer_create with its last argument.
  template <class Function, class... Last>
  tops_error* pass(Function function, const std::string& path, Last... last) const {
    return function(path.c_str(), names.data(), pointers_to(tensors).data(), formats.data(),
                    client::count_of(names), keys.data(), values.data(), client::count_of(keys), last...);
  }
  tops_error* save(const std::string& path) const { return pass(tops_gguf_save, path); }

  std::vector<const char*> names;
  client::Tensors tensors;
  std::vector<const char*> formats;
  std::vector<const char*> keys;
  std::vector<const tops_gguf_value*> values;
};

namespace gguf {

// ggml's codes.
constexpr uint32_t kF32 = 0;
constexpr uint32_t kQ8_0 = 8;  // NOLINT(readability-identifier-naming)
constexpr uint32_t kI8 = 24;

inline std::string u32(uint64_t value) { return little_endian(value, 4); }
inline std::string u64(uint64_t value) { return little_endian(value, 8); }
inline std::string text(const std::string& bytes) { return u64(bytes.size()) + bytes; }

inline std::string start(uint64_t tensors, uint64_t keys) {
  return "GGUF" + u32(3) + u64(tensors) + u64(keys);
}
inline std::string pair(const std::string& key, tops_gguf_type type, const std::string& item) {
  return text(key) + u32(type) + item;
}
// The items follow.
inline std::string array(tops_gguf_type type, uint64_t count) { return u32(type) + u64(count); }

// The extents are in GGUF's order.
inline std::string entry(const std::string& name, const std::vector<uint64_t>& extents, uint32_t type,
                         uint64_t offset) {
  std::string bytes = text(name) + u32(extents.size());
  for (const uint64_t extent : extents) bytes += u64(extent);
  return bytes + u32(type) + u64(offset);
}

inline std::string padded(const std::string& bytes, size_t alignment = 32) {
  return bytes + std::string(-bytes.size() % alignment, '\0');
}

inline std::string header(const std::vector<std::string>& pairs, const std::vector<std::string>& entries = {},
                          size_t alignment = 32) {
  std::string bytes = start(entries.size(), pairs.size());
  for (const auto* list : {&pairs, &entries}) {
    for (const std::string& each : *list) bytes += each;
  }
  return padded(bytes, alignment);
}

}  // namespace gguf
}  // namespace tops::test
