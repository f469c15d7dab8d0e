// GGUF files.
#include "io/gguf.h"

#include <tensorops/io.h>

#include "barrier.h"
#include "io/gguf_writer.h"

using namespace tops;

namespace {

// Null if there is none.
template <class Item>
const Item* item_named(const std::vector<Item>& items, const std::vector<io::NameIndex>& index,
                       const char* name) {
  const io::NameIndex* found = name ? io::find_by_name(index, name) : nullptr;
  return found ? &items[found->index] : nullptr;
}

const io::GgufEntry* entry_named(const tops_gguf* file, const char* name) {
  return file ? item_named(file->header.entries, file->names, name) : nullptr;
}

template <class T> int32_t give(const std::optional<T>& item, T* destination) {
  if (item && destination) *destination = *item;
  return item.has_value();
}

io::GgufContent content_of(const char* const* names, const tops_tensor* const* tensors,
                           const char* const* formats, int32_t count, const char* const* keys,
                           const tops_gguf_value* const* values, int32_t metadata_count) {
  using io::checked_span;
  return {checked_span(names, count, "names"), checked_span(tensors, count, "tensors"),
          checked_span(formats, formats ? count : 0, "formats"), checked_span(keys, metadata_count, "keys"),
          checked_span(values, metadata_count, "values")};
}

}  // namespace

tops_error* tops_gguf_open(const char* path, tops_gguf** file) {
  return api_result(file, "the pointer for the opened file",
                    [&] { return io::open_gguf(&require(path, "path")).release(); });
}

void tops_gguf_release(tops_gguf* file) { delete file; }

int32_t tops_gguf_count(const tops_gguf* file) { return file ? static_cast<int32_t>(file->names.size()) : 0; }

const char* tops_gguf_name(const tops_gguf* file, int32_t index) {
  const auto* entry = file ? item_at(file->header.entries, index) : nullptr;
  return entry ? entry->name.data() : nullptr;
}

int32_t tops_gguf_has(const tops_gguf* file, const char* name) { return entry_named(file, name) != nullptr; }

const char* tops_gguf_format(const tops_gguf* file, const char* name) {
  const io::GgufEntry* entry = entry_named(file, name);
  return entry ? entry->type->format : nullptr;
}

int32_t tops_gguf_block_elements(const char* format) {
  const io::GgmlType* type = format ? io::ggml_block_format(format) : nullptr;
  return type ? type->block_elements : 0;
}

int32_t tops_gguf_block_bytes(const char* format) {
  const io::GgmlType* type = format ? io::ggml_block_format(format) : nullptr;
  return type ? type->block_bytes : 0;
}

tops_error* tops_gguf_tensor(const tops_gguf* file, const char* name, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor",
                    [&] { return io::gguf_tensor(require(file, "file"), &require(name, "name")).release(); });
}

tops_error* tops_gguf_describe(const tops_gguf* file, const char* name, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor", [&] {
    return io::describe_gguf_tensor(require(file, "file"), &require(name, "name")).release();
  });
}

int32_t tops_gguf_metadata_count(const tops_gguf* file) {
  return file ? static_cast<int32_t>(file->keys.size()) : 0;
}

const char* tops_gguf_metadata_key(const tops_gguf* file, int32_t index) {
  const auto* pair = file ? item_at(file->header.metadata, index) : nullptr;
  return pair ? pair->name.data() : nullptr;
}

const tops_gguf_value* tops_gguf_metadata(const tops_gguf* file, const char* key) {
  const io::GgufPair* pair = file ? item_named(file->header.metadata, file->keys, key) : nullptr;
  return pair ? &pair->value : nullptr;
}

int32_t tops_gguf_value_int(const tops_gguf_value* value, int64_t index, int64_t* number) {
  return value && give(io::int_item(*value, index), number);
}

int32_t tops_gguf_value_float(const tops_gguf_value* value, int64_t index, double* number) {
  const DefaultFloatState float_state;
  return value && give(io::float_item(*value, index), number);
}

const char* tops_gguf_value_string(const tops_gguf_value* value, int64_t index, int64_t* length) {
  const std::optional<std::string_view> text = value ? io::string_item(*value, index) : std::nullopt;
  if (!text) return nullptr;
  if (length) *length = std::ssize(*text);
  return text->data();
}

const tops_gguf_value* tops_gguf_value_array(const tops_gguf_value* value, int64_t index) {
  return value ? io::array_item(*value, index) : nullptr;
}

tops_error* tops_gguf_save(const char* path, const char* const* names, const tops_tensor* const* tensors,
                           const char* const* formats, int32_t count, const char* const* keys,
                           const tops_gguf_value* const* values, int32_t metadata_count) {
  return api([&] {
    io::save_gguf(&require(path, "path"),
                  content_of(names, tensors, formats, count, keys, values, metadata_count));
  });
}

tops_error* tops_gguf_writer_create(const char* path, const char* const* names,
                                    const tops_tensor* const* tensors, const char* const* formats,
                                    int32_t count, const char* const* keys,
                                    const tops_gguf_value* const* values, int32_t metadata_count,
                                    tops_gguf_writer** writer) {
  return api_result(writer, "the pointer for the new writer", [&] {
    return new tops_gguf_writer(&require(path, "path"),
                                content_of(names, tensors, formats, count, keys, values, metadata_count));
  });
}

tops_error* tops_gguf_writer_append(tops_gguf_writer* writer, const tops_tensor* elements) {
  return api([&] { require(writer, "writer").append(require(elements, "elements")); });
}

tops_error* tops_gguf_writer_commit(tops_gguf_writer* writer) {
  return api([&] { require(writer, "writer").commit(); });
}

void tops_gguf_writer_release(tops_gguf_writer* writer) { delete writer; }
