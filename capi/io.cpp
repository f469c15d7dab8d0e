// Tensors in files.
#include <tensorops/io.h>

#include "barrier.h"
#include "core/sized.h"
#include "io/named.h"
#include "io/npy.h"
#include "io/npz.h"
#include "io/safetensors.h"

using namespace tops;
using io::checked_span;

tops_error* tops_npy_load(const char* path, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor",
                    [&] { return io::load_npy(&require(path, "path")).release(); });
}

tops_error* tops_npy_describe(const char* path, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor",
                    [&] { return io::describe_npy(&require(path, "path")).release(); });
}

tops_error* tops_npy_load_rows(const char* path, int64_t start, int64_t stop, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor",
                    [&] { return io::load_npy_rows(&require(path, "path"), start, stop).release(); });
}

tops_error* tops_npy_save(const char* path, const tops_tensor* tensor) {
  return api([&] { io::save_npy(&require(path, "path"), require(tensor, "tensor")); });
}

tops_error* tops_npz_open(const char* path, tops_npz** file) {
  return api_result(file, "the pointer for the opened file",
                    [&] { return io::open_npz(&require(path, "path")).release(); });
}

void tops_npz_release(tops_npz* file) { delete file; }

// The limit on a directory's size keeps the count far below 2^31.
int32_t tops_npz_count(const tops_npz* file) { return file ? static_cast<int32_t>(file->names.size()) : 0; }

const char* tops_npz_name(const tops_npz* file, int32_t index) {
  const auto* name = file ? item_at(file->names, index) : nullptr;
  return name ? name->c_str() : nullptr;
}

int32_t tops_npz_has(const tops_npz* file, const char* name) {
  return file && name && io::find_by_name(file->by_name, name);
}

tops_error* tops_npz_tensor(const tops_npz* file, const char* name, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor",
                    [&] { return io::npz_tensor(require(file, "file"), &require(name, "name")).release(); });
}

tops_error* tops_npz_describe(const tops_npz* file, const char* name, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor", [&] {
    return io::describe_npz_tensor(require(file, "file"), &require(name, "name")).release();
  });
}

tops_error* tops_npz_save(const char* path, const char* const* names, const tops_tensor* const* tensors,
                          int32_t count, const tops_npz_save_options* options) {
  return api([&] {
    io::save_npz(&require(path, "path"), checked_span(names, count, "names"),
                 checked_span(tensors, count, "tensors"), read_options(options).compress != 0);
  });
}

tops_error* tops_safetensors_open(const char* path, tops_safetensors** file) {
  return tops_safetensors_open_with(path, nullptr, file);
}

tops_error* tops_safetensors_open_with(const char* path, const tops_safetensors_options* options,
                                       tops_safetensors** file) {
  return api_result(file, "the pointer for the opened file", [&] {
    return io::open_safetensors(&require(path, "path"), read_options(options).map != 0).release();
  });
}

void tops_safetensors_release(tops_safetensors* file) { delete file; }

// The limit on a header's size keeps both counts far below 2^31.
int32_t tops_safetensors_count(const tops_safetensors* file) {
  return file ? static_cast<int32_t>(file->header.entries.size()) : 0;
}

const char* tops_safetensors_name(const tops_safetensors* file, int32_t index) {
  const auto* entry = file ? item_at(file->header.entries, index) : nullptr;
  return entry ? entry->name.c_str() : nullptr;
}

int32_t tops_safetensors_has(const tops_safetensors* file, const char* name) {
  return file && name && io::find_by_name(file->header.entries, name);
}

tops_error* tops_safetensors_tensor(const tops_safetensors* file, const char* name, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor", [&] {
    return io::safetensors_tensor(require(file, "file"), &require(name, "name")).release();
  });
}

tops_error* tops_safetensors_describe(const tops_safetensors* file, const char* name, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor", [&] {
    return io::describe_safetensors_tensor(require(file, "file"), &require(name, "name")).release();
  });
}

int32_t tops_safetensors_metadata_count(const tops_safetensors* file) {
  return file ? static_cast<int32_t>(file->header.metadata.size()) : 0;
}

const char* tops_safetensors_metadata_key(const tops_safetensors* file, int32_t index) {
  const auto* item = file ? item_at(file->header.metadata, index) : nullptr;
  return item ? item->name.c_str() : nullptr;
}

const char* tops_safetensors_metadata(const tops_safetensors* file, const char* key) {
  const auto* item = file && key ? io::find_by_name(file->header.metadata, key) : nullptr;
  return item ? item->value.c_str() : nullptr;
}

tops_error* tops_safetensors_save(const char* path, const char* const* names,
                                  const tops_tensor* const* tensors, int32_t count, const char* const* keys,
                                  const char* const* values, int32_t metadata_count) {
  return api([&] {
    io::save_safetensors(&require(path, "path"), checked_span(names, count, "names"),
                         checked_span(tensors, count, "tensors"), checked_span(keys, metadata_count, "keys"),
                         checked_span(values, metadata_count, "values"));
  });
}
