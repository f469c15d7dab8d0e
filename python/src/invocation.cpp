#include "invocation.h"

#include "operand.h"
#include "steps.h"
#include "tree.h"
#include "values.h"

namespace tops::python {

Invocation::Invocation(nb::handle args, nb::handle keywords, const Stream* stream) {
  if (stream != nullptr) stream_ = *stream;
  add(args);
  add(keywords);
  for (const TensorRef& array : arrays_) {
    const tops_device* device = tops_tensor_device(array.get());
    if (!stream_.handle && !is_cpu(device)) stream_ = default_stream(device);
  }
  if (!stream_.handle) stream_ = default_stream(nullptr);
  key_.insert(0, nb::bytes(bytes_.data(), bytes_.size()));
}

void Invocation::add(nb::handle node) {
  if (!is_branch(node)) {
    TensorRef array = try_array(node, stream_.handle.get());
    if (!array) return add_constant(node);
    bytes_ += 'a';
    return arrays_.push_back(std::move(array));
  }
  const Branch branch(node);
  const size_t count = branch.children.size();
  bytes_ += 'b';
  append(&count);
  key_.append(node.type());
  for (const nb::handle key : branch.keys) add_constant(key);
  for (const nb::handle child : branch.children) add(child);
}

// Equality will not do for numbers: 1, 1.0 and True are equal, as are the two zeros, and no NaN is.
void Invocation::add_constant(nb::handle value) {
  key_.append(value.type());
  const bool is_plain = value.is_none() || PyUnicode_CheckExact(value.ptr());
  const nb::object number = is_plain ? nb::none() : plain_number(value);
  if (PyComplex_Check(number.ptr())) {
    const std::array parts = {PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr())};
    bytes_ += 'z';
    return append(&parts);
  }
  if (PyFloat_Check(number.ptr())) {
    const double real = PyFloat_AS_DOUBLE(number.ptr());
    bytes_ += 'f';
    return append(&real);
  }
  // What has no hash can change, so it equals only itself.
  const auto identity = reinterpret_cast<intptr_t>(PyObject_Hash(value.ptr()) == -1 ? value.ptr() : nullptr);
  PyErr_Clear();
  bytes_ += 'c';
  append(&identity);
  key_.append(value);
}

const tops_device* Invocation::device_of(const tops_tensor* x) const {
  return is_dense(x) ? tops_tensor_device(x) : tops_stream_device(stream_.handle.get());
}

nb::list Invocation::describe() const {
  nb::list all;
  for (const TensorRef& array : arrays_) {
    const tops_tensor* x = array.get();
    all.append(nb::make_tuple(tops_dtype_name(tops_tensor_dtype(x)),
                              integer_tuple(tops_tensor_shape(x), tops_tensor_rank(x)),
                              device_name(device_of(x))));
  }
  return all;
}

nb::bytes Invocation::layouts() const {
  std::string bytes;
  for (const TensorRef& array : arrays_) {
    const tops_tensor* x = array.get();
    append_bytes(bytes, device_of(x), tops_tensor_dtype(x), tops_tensor_rank(x));
    for (int axis = 0; axis < tops_tensor_rank(x); ++axis)
      append_bytes(bytes, tops_tensor_shape(x)[axis], stepped_stride(x, axis));
  }
  return nb::bytes(bytes.data(), bytes.size());
}

void bind_invocations(nb::module_& module) {
  nb::class_<Invocation>(module, "Invocation", nb::is_final())
      .def(nb::init<nb::handle, nb::handle, const Stream*>(), nb::arg(), nb::arg(), nb::arg().none())
      .def("describe", &Invocation::describe)
      .def_prop_ro("layouts", &Invocation::layouts)
      .def_prop_ro("key", &Invocation::key);
  module.def("is_array", is_array, nb::arg().none());
}

}  // namespace tops::python
