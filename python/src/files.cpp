#include "files.h"

#include <tensorops/io.h>

#include <vector>

#include "gguf_values.h"
#include "gil.h"
#include "operand.h"
#include "trace.h"
#include "values.h"

namespace tops::python {
namespace {

nb::bytes read_path(nb::handle path) {
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), &bytes) == 0) {
    nb::python_error cause;
    fail_from(cause, TOPS_ERROR_ARGUMENT, "the path is not valid");
  }
  return nb::steal<nb::bytes>(bytes);
}

Tensor load_npy(nb::handle path) {
  const nb::bytes bytes = read_path(path);
  const char* name = bytes.c_str();
  tops_tensor* tensor = nullptr;
  without_gil([&] { return tops_npy_load(name, &tensor); });
  return {TensorRef(tensor)};
}

void save(nb::handle path, nb::handle array) {
  const nb::bytes bytes = read_path(path);
  const char* name = bytes.c_str();
  const TensorRef tensor = read_array(with_values(array), nullptr);
  without_gil([&] { return tops_npy_save(name, tensor.get()); });
}

// An opened file of named tensors, of which _files.py makes a mapping.
template <class Handle, auto release, auto count, auto name_at, auto read> struct OpenedFile {
  struct Release {
    void operator()(Handle* file) const { release(file); }
  };
  std::unique_ptr<Handle, Release> handle;

  // `call` takes the path and where to put the handle.
  template <class Call> static OpenedFile open(nb::handle path, Call call) {
    const nb::bytes bytes = read_path(path);
    const char* name = bytes.c_str();
    Handle* file = nullptr;
    without_gil([&] { return call(name, &file); });
    return {{file, Release()}};
  }

  static nb::class_<OpenedFile> bind(nb::module_& module, const char* name) {
    return nb::class_<OpenedFile>(module, name, nb::is_final())
        .def("names", &OpenedFile::names)
        .def("tensor", &OpenedFile::tensor, nb::arg("name").none());
  }

  nb::list names() const {
    nb::list result;
    for (int32_t i = 0; i < count(handle.get()); ++i) result.append(nb::str(name_at(handle.get(), i)));
    return result;
  }

  Tensor tensor(nb::handle name) const {
    const char* text = read_text(name);
    tops_tensor* result = nullptr;
    without_gil([&] { return read(handle.get(), text, &result); });
    return {TensorRef(result)};
  }
};

using NpzFile = OpenedFile<tops_npz, tops_npz_release, tops_npz_count, tops_npz_name, tops_npz_tensor>;
using SafetensorsFile = OpenedFile<tops_safetensors, tops_safetensors_release, tops_safetensors_count,
                                   tops_safetensors_name, tops_safetensors_tensor>;
using GgufFile = OpenedFile<tops_gguf, tops_gguf_release, tops_gguf_count, tops_gguf_name, tops_gguf_tensor>;

NpzFile open_npz(nb::handle path) { return NpzFile::open(path, tops_npz_open); }

SafetensorsFile open_safetensors(nb::handle path, bool map) {
  const tops_safetensors_options options = {sizeof options, map};
  return SafetensorsFile::open(path, [&](const char* name, tops_safetensors** file) {
    return tops_safetensors_open_with(name, &options, file);
  });
}

nb::dict metadata_of(const SafetensorsFile& file) {
  nb::dict result;
  for (int32_t i = 0; i < tops_safetensors_metadata_count(file.handle.get()); ++i) {
    const char* key = tops_safetensors_metadata_key(file.handle.get(), i);
    result[key] = nb::str(tops_safetensors_metadata(file.handle.get(), key));
  }
  return result;
}

// No other thread can change a tuple, so its strings stay while the interpreter's lock is released.
std::vector<const char*> read_texts(const nb::tuple& strings, const char* what) {
  std::vector<const char*> texts;
  try {
    for (const nb::handle string : strings) texts.push_back(read_text(string));
  } catch (nb::python_error& error) {
    fail_within(error, what);
  }
  return texts;
}

void check_pairs(const nb::tuple& keys, const nb::tuple& values) {
  if (keys.size() != values.size()) fail(TOPS_ERROR_ARGUMENT, "a mapping has not as many values as keys");
}

// The arrays that a save takes.
struct NamedTensors {
  NamedTensors(const nb::tuple& given_names, const nb::tuple& arrays)
      : names(read_texts(given_names, "a tensor's name")) {
    check_pairs(given_names, arrays);
    for (const nb::handle array : arrays) {
      try {
        tensors.push_back(owned.emplace_back(read_array(with_values(array), nullptr)).get());
      } catch (nb::python_error& error) {
        fail_within(error, std::string("tensor '") + names[tensors.size()] + "'");
      }
    }
  }

  int32_t count() const { return static_cast<int32_t>(tensors.size()); }

  std::vector<const char*> names;
  std::vector<TensorRef> owned;
  std::vector<const tops_tensor*> tensors;
};

void save_npz(nb::handle path, const nb::tuple& names, const nb::tuple& arrays, bool compress) {
  const nb::bytes bytes = read_path(path);
  const char* file = bytes.c_str();
  const NamedTensors given(names, arrays);
  const tops_npz_save_options options = {sizeof options, compress};
  without_gil(
      [&] { return tops_npz_save(file, given.names.data(), given.tensors.data(), given.count(), &options); });
}

void save_safetensors(nb::handle path, const nb::tuple& names, const nb::tuple& arrays, const nb::tuple& keys,
                      const nb::tuple& values) {
  check_pairs(keys, values);
  const nb::bytes bytes = read_path(path);
  const char* file = bytes.c_str();
  const NamedTensors given(names, arrays);
  const std::vector<const char*> key_texts = read_texts(keys, "a metadata key");
  const std::vector<const char*> value_texts = read_texts(values, "a metadata value");
  without_gil([&] {
    return tops_safetensors_save(file, given.names.data(), given.tensors.data(), given.count(),
                                 key_texts.data(), value_texts.data(),
                                 static_cast<int32_t>(key_texts.size()));
  });
}

GgufFile open_gguf(nb::handle path) { return GgufFile::open(path, tops_gguf_open); }

nb::object format_of(const GgufFile& file, nb::handle name) {
  const char* format = tops_gguf_format(file.handle.get(), read_text(name));
  return format != nullptr ? nb::object(nb::str(format)) : nb::none();
}

Tensor describe(const GgufFile& file, nb::handle name) {
  tops_tensor* result = nullptr;
  check(tops_gguf_describe(file.handle.get(), read_text(name), &result));
  return {TensorRef(result)};
}

nb::dict packed_metadata_of(const GgufFile& file) {
  nb::dict result;
  for (int32_t i = 0; const char* key = tops_gguf_metadata_key(file.handle.get(), i); ++i)
    result[key] = packed_value(*tops_gguf_metadata(file.handle.get(), key));
  return result;
}

// `likes` give the types and shapes. `arrays` is asked for one array at a time, so it may read them then.
void save_gguf(nb::handle path, const nb::tuple& names, const nb::tuple& likes, const nb::tuple& formats,
               const nb::tuple& keys, const nb::tuple& values, const nb::iterable& arrays) {
  check_pairs(names, formats);
  check_pairs(keys, values);
  const nb::bytes bytes = read_path(path);
  const char* file = bytes.c_str();
  const NamedTensors given(names, likes);
  std::vector<const char*> format_texts;
  for (const nb::handle format : formats)
    format_texts.push_back(format.is_none() ? nullptr : read_text(format));
  const std::vector<const char*> key_texts = read_texts(keys, "a metadata key");
  const GgufValues metadata(values);

  tops_gguf_writer* writer = nullptr;
  without_gil([&] {
    return tops_gguf_writer_create(file, given.names.data(), given.tensors.data(), format_texts.data(),
                                   given.count(), key_texts.data(), metadata.data(),
                                   static_cast<int32_t>(key_texts.size()), &writer);
  });
  const std::unique_ptr<tops_gguf_writer, decltype(&tops_gguf_writer_release)> owned(
      writer, tops_gguf_writer_release);
  for (const nb::handle array : arrays) {
    const TensorRef elements = read_array(with_values(array), nullptr);
    without_gil([&] { return tops_gguf_writer_append(writer, elements.get()); });
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  without_gil([&] { return tops_gguf_writer_commit(writer); });
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("load_npy", load_npy, nb::arg("path").none());
  module.def("save", save, nb::arg("path"), nb::arg("array"), "Writes a .npy file, whole or not at all.");

  NpzFile::bind(module, "NpzFile");
  module.def("open_npz", open_npz, nb::arg("path").none());
  module.def("save_npz", save_npz, nb::arg("path").none(), nb::arg("names"), nb::arg("arrays"),
             nb::arg("compress"));

  SafetensorsFile::bind(module, "SafetensorsFile").def("metadata", metadata_of);
  module.def("open_safetensors", open_safetensors, nb::arg("path").none(), nb::arg("map"));
  module.def("save_safetensors", save_safetensors, nb::arg("path").none(), nb::arg("names"),
             nb::arg("arrays"), nb::arg("keys"), nb::arg("values"));

  GgufFile::bind(module, "GgufFile")
      .def("format", format_of, nb::arg("name"))
      .def("describe", describe, nb::arg("name"))
      .def("metadata", packed_metadata_of);
  module.def("open_gguf", open_gguf, nb::arg("path").none());
  module.def("save_gguf", save_gguf, nb::arg("path").none(), nb::arg("names"), nb::arg("likes"),
             nb::arg("formats"), nb::arg("keys"), nb::arg("values"), nb::arg("arrays"));
}

}  // namespace tops::python
