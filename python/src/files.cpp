#include "files.h"

#include <tensorops/io.h>

#include <vector>

#include "gil.h"
#include "operand.h"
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

Tensor load(nb::handle path) {
  const nb::bytes bytes = read_path(path);
  const char* name = bytes.c_str();
  tops_tensor* tensor = nullptr;
  without_gil([&] { return tops_npy_load(name, &tensor); });
  return {TensorRef(tensor)};
}

void save(nb::handle path, nb::handle array) {
  const nb::bytes bytes = read_path(path);
  const char* name = bytes.c_str();
  const TensorRef tensor = read_array(array, nullptr);
  without_gil([&] { return tops_npy_save(name, tensor.get()); });
}

struct ReleaseFile {
  void operator()(tops_safetensors* file) const { tops_safetensors_release(file); }
};

// _safetensors.py makes a mapping of it.
struct OpenedFile {
  std::unique_ptr<tops_safetensors, ReleaseFile> handle;

  nb::list names() const {
    nb::list result;
    for (int32_t i = 0; i < tops_safetensors_count(handle.get()); ++i) {
      result.append(nb::str(tops_safetensors_name(handle.get(), i)));
    }
    return result;
  }

  nb::dict metadata() const {
    nb::dict result;
    for (int32_t i = 0; i < tops_safetensors_metadata_count(handle.get()); ++i) {
      const char* key = tops_safetensors_metadata_key(handle.get(), i);
      result[key] = nb::str(tops_safetensors_metadata(handle.get(), key));
    }
    return result;
  }

  Tensor tensor(nb::handle name) const {
    const char* text = read_text(name);
    tops_tensor* result = nullptr;
    without_gil([&] { return tops_safetensors_tensor(handle.get(), text, &result); });
    return {TensorRef(result)};
  }
};

OpenedFile open_safetensors(nb::handle path) {
  const nb::bytes bytes = read_path(path);
  const char* name = bytes.c_str();
  tops_safetensors* file = nullptr;
  without_gil([&] { return tops_safetensors_open(name, &file); });
  return {{file, ReleaseFile()}};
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

void save_safetensors(nb::handle path, const nb::tuple& names, const nb::tuple& arrays, const nb::tuple& keys,
                      const nb::tuple& values) {
  if (names.size() != arrays.size() || keys.size() != values.size())
    fail(TOPS_ERROR_ARGUMENT, "a mapping has not as many values as keys");
  const nb::bytes bytes = read_path(path);
  const char* file = bytes.c_str();
  const std::vector<const char*> name_texts = read_texts(names, "a tensor's name");
  const std::vector<const char*> key_texts = read_texts(keys, "a metadata key");
  const std::vector<const char*> value_texts = read_texts(values, "a metadata value");
  std::vector<TensorRef> owned;
  std::vector<const tops_tensor*> tensors;
  for (const nb::handle array : arrays) {
    try {
      tensors.push_back(owned.emplace_back(read_array(array, nullptr)).get());
    } catch (nb::python_error& error) {
      fail_within(error, std::string("tensor '") + name_texts[tensors.size()] + "'");
    }
  }
  without_gil([&] {
    return tops_safetensors_save(file, name_texts.data(), tensors.data(),
                                 static_cast<int32_t>(tensors.size()), key_texts.data(), value_texts.data(),
                                 static_cast<int32_t>(key_texts.size()));
  });
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("load", load, nb::arg("path"), "Reads a .npy file.");
  module.def("save", save, nb::arg("path"), nb::arg("array"), "Writes a .npy file, whole or not at all.");

  nb::class_<OpenedFile>(module, "OpenedFile", nb::is_final())
      .def("names", &OpenedFile::names)
      .def("metadata", &OpenedFile::metadata)
      .def("tensor", &OpenedFile::tensor, nb::arg("name").none());
  module.def("open_safetensors", open_safetensors, nb::arg("path").none());
  module.def("save_safetensors", save_safetensors, nb::arg("path").none(), nb::arg("names"),
             nb::arg("arrays"), nb::arg("keys"), nb::arg("values"));
}

}  // namespace tops::python
