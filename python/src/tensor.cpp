#include "tensor.h"

#include <tensorops/graph.h>

#include <map>
#include <string_view>

#include "buffer.h"
#include "dlpack.h"
#include "foreign.h"
#include "gil.h"
#include "operand.h"
#include "trace.h"
#include "tree.h"
#include "values.h"

namespace tops::python {
namespace {

PyObject* tensor_type = nullptr;

int32_t rank_of(const std::vector<int64_t>& dims) { return static_cast<int32_t>(dims.size()); }

// Takes both f(2, 3) and f((2, 3)).
template <ViewStep::Kind kKind> Tensor view_with_dims(const Tensor& self, const nb::args& given) {
  return take_view(self,
                   {kKind, read_integers(given.size() == 1 ? nb::handle(given[0]) : nb::handle(given))});
}

Tensor flip(const Tensor& self, nb::handle axis) {
  return take_view(self, {ViewStep::Kind::Flip, {read_integer(axis)}});
}

Tensor slice(const Tensor& self, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  return take_view(self, {ViewStep::Kind::Slice, {axis, start, stop, step}});
}

// The views that indexing takes of a symbol whose extents are not known.
template <ViewStep::Kind kKind> Tensor view_by_names(const Tensor& self, const nb::args& given) {
  return take_view(self, {kKind, read_integers(given)});
}

// The same memory as another type, which must be of the same size.
Tensor reinterpret(nb::handle object, nb::handle name) {
  const auto& self = nb::cast<const Tensor&>(object);
  const tops_dtype dtype = read_dtype(name);
  if (tops_dtype_size(dtype) != tops_dtype_size(tops_tensor_dtype(self.get())))
    fail(TOPS_ERROR_TYPE, "the two types differ in size");
  const TensorRef x = is_constant(self.get()) ? through_dlpack(object) : retain(self.get());
  return {alias_of(x.get(), dtype, tops_tensor_is_read_only(x.get()) != 0), self.origin};
}

Tensor constant(nb::handle array, const Stream* stream) {
  const nb::object source = with_values(array);
  const TensorRef x = read_array(source, stream != nullptr ? stream->handle.get() : nullptr);
  const Stream where = stream != nullptr ? *stream : default_stream(tops_tensor_device(x.get()));
  // Another stream may still be writing it.
  if (const tops_device* from = tops_tensor_device(x.get()); !is_cpu(from) && !is_constant(x.get()))
    wait_for_device(from);
  tops_tensor* made = nullptr;
  without_gil([&] { return tops_tensor_constant(where.handle.get(), x.get(), &made); });
  return {TensorRef(made)};
}

template <auto kCreate> Tensor empty(nb::handle shape, nb::handle dtype, nb::handle device) {
  const std::vector<int64_t> dims = read_integers(shape);
  return {make(kCreate, read_device(device), read_dtype(dtype), rank_of(dims), dims.data())};
}

Tensor shape_only(nb::handle shape, nb::handle dtype) {
  const std::vector<int64_t> dims = read_integers(shape);
  return {make(tops_tensor_shape_only, read_dtype(dtype), rank_of(dims), dims.data())};
}

// What is not worth writing in C++ is in a Python module, under the same name.
auto in_python(const char* name, const char* module = "tensorops._methods") {
  return [name, module](nb::handle self, const nb::args& args, const nb::kwargs& keywords) {
    return nb::module_::import_(module).attr(name)(self, *args, **keywords);
  };
}

// A name of _names.py's class `kind`. The library's names last as long as it does, so the address is the key.
nb::object name_object(const char* kind, const char* name) {
  static auto* const made = new std::map<const char*, nb::object>;
  if (const auto found = made->find(name); found != made->end()) return found->second;
  nb::object object = nb::module_::import_("tensorops._names").attr(kind)(name);
  return made->emplace(name, std::move(object)).first->second;
}

nb::object dtype_of(const Tensor& self) {
  return name_object("DType", tops_dtype_name(tops_tensor_dtype(self.get())));
}

// An argument's substitute is a new object at every call, so a table with it as a key would quietly keep
// growing.
size_t hash_of(nb::handle self) {
  if (is_substitute(self)) {
    fail(TOPS_ERROR_ARGUMENT,
         "the tensor stands in for an argument during this call, so it cannot be a key; use its name or "
         "position");
  }
  return reinterpret_cast<uintptr_t>(self.ptr()) / alignof(std::max_align_t);
}

void unpickle(Tensor* self, const nb::tuple& state) {
  const nb::object made = nb::module_::import_("tensorops._copies").attr("restore")(*state);
  new (self) Tensor{TensorRef(tops_tensor_retain(tensor_of(made)))};
}

template <auto kGetter> auto get(const Tensor& self) { return kGetter(self.get()); }
template <auto kGetter> bool get_flag(const Tensor& self) { return kGetter(self.get()) != 0; }

AxisSet data_axes_of(const Tensor& self) { return is_symbol(self) ? self.symbol->data_axes : 0; }

// The tensor's handle, unless that shows only an example of its shape.
const tops_tensor* of_known_shape(const Tensor& self) {
  if (data_axes_of(self) == 0) return self.get();
  fail(TOPS_ERROR_UNSUPPORTED,
       "the tensor's shape may depend on the data, so it is not known until the plan runs; index it, reshape "
       "it with -1, or call the compiled function instead of a plan");
}

template <auto kGetter> nb::tuple get_dims(const Tensor& self) {
  return integer_tuple(kGetter(of_known_shape(self)), tops_tensor_rank(self.get()));
}

// The shape, with None for what is not known.
nb::tuple extents_of(const Tensor& self) {
  nb::list extents;
  for (int axis = 0; axis < tops_tensor_rank(self.get()); ++axis) {
    const bool is_known = (data_axes_of(self) & axis_bit(axis)) == 0;
    extents.append(is_known ? nb::object(nb::int_(tops_tensor_shape(self.get())[axis])) : nb::none());
  }
  return nb::tuple(extents);
}

void bind_properties(nb::class_<Tensor>& type) {
  type.def_prop_ro("shape", get_dims<tops_tensor_shape>)
      .def_prop_ro("strides", get_dims<tops_tensor_strides>, "In elements, not bytes.")
      .def_prop_ro("ndim", get<tops_tensor_rank>)
      .def_prop_ro(
          "size", [](const Tensor& self) { return tops_tensor_count(of_known_shape(self)); },
          "The number of elements.")
      .def_prop_ro("dtype", dtype_of)
      .def_prop_ro("device", [](const Tensor& self) { return device_name(tops_tensor_device(self.get())); })
      .def_prop_ro("is_read_only", get_flag<tops_tensor_is_read_only>)
      .def_prop_ro("is_constant", get_flag<tops_tensor_is_constant>,
                   "Whether it is a constant, or a view of one.")
      .def_prop_ro("derived_bytes", get<tops_tensor_derived_bytes>,
                   "The memory that a constant's derived forms take now, with those of all its views.")
      .def_prop_ro(
          "is_contiguous",
          [](const Tensor& self) { return tops_tensor_is_contiguous(of_known_shape(self)) != 0; },
          "Whether it is row-major with no gaps.")
      .def_prop_ro("is_shape_only",
                   [](const Tensor& self) { return tops_tensor_kind(self.get()) == TOPS_KIND_SHAPE; })
      .def_prop_ro("_extents", extents_of)
      .def_prop_ro("_has_known_shape", [](const Tensor& self) { return data_axes_of(self) == 0; })
      .def_prop_ro("_is_symbol", [](const Tensor& self) { return tops_tensor_graph(self.get()) != nullptr; });
}

void bind_methods(nb::class_<Tensor>& type) {
  type.def("reshape", view_with_dims<ViewStep::Kind::Reshape>,
           "A view with this shape, where one extent may be -1. Fails if it would need a copy.")
      .def("permute", view_with_dims<ViewStep::Kind::Permute>,
           "A view whose axis i is the i-th of the axes given.")
      .def("broadcast_to", view_with_dims<ViewStep::Kind::Broadcast>,
           "A view that repeats elements to fill this shape.")
      .def("flip", flip, nb::arg("axis"), "A view with one axis reversed.")
      .def("_slice", slice)
      .def("_range", view_by_names<ViewStep::Kind::Range>)
      .def("_squeeze", view_by_names<ViewStep::Kind::Squeeze>)
      .def("_unsqueeze", view_by_names<ViewStep::Kind::Unsqueeze>)
      .def("_with_values", with_values)
      .def("_reinterpret", reinterpret)
      .def_prop_ro(
          "T",
          [](nb::handle self) { return nb::module_::import_("tensorops._methods").attr("transpose")(self); },
          "A view with the axes in reverse order.")
      .def("to", in_python("to"), "to(device): the tensor itself if it is on that device, else a copy there.")
      .def("tolist", in_python("tolist"), "The elements as nested lists of Python numbers.")
      .def("item", in_python("item"), "The only element, as a Python number.")
      .def("__getitem__", in_python("index"))
      .def("__iter__", in_python("rows"))
      .def("__contains__", in_python("contains"))
      .def("__eq__", in_python("equals"))
      .def("__hash__", hash_of)
      .def("__len__", in_python("length"))
      .def("__bool__", in_python("as_bool"))
      .def("__int__", in_python("as_int"))
      .def("__float__", in_python("as_float"))
      .def("__complex__", in_python("as_complex"))
      .def("__array__", in_python("as_array"))
      .def("__format__", in_python("formatted"))
      .def("__repr__", in_python("describe"))
      .def("__copy__", in_python("duplicate", "tensorops._copies"))
      .def("__deepcopy__", in_python("duplicate", "tensorops._copies"))
      .def("__reduce_ex__", in_python("reduce", "tensorops._copies"))
      .def("__setstate__", unpickle)
      .def("__dlpack__", export_dlpack, nb::kw_only(), nb::arg("stream") = nb::none(),
           nb::arg("max_version") = nb::none(), nb::arg("dl_device") = nb::none(),
           nb::arg("copy").none().sig("None") = nb::ellipsis())
      .def("__dlpack_device__", dlpack_device);
}

TensorRef wrap(const tops_tensor* x, tops_dtype dtype, int32_t read_only, void (*release)(void*),
               void* context) {
  const tops_wrap_options options = {
      sizeof options, read_only, tops_tensor_device(x), tops_tensor_byte_offset(x), release, context};
  return make(tops_tensor_wrap, tops_tensor_data(x), dtype, tops_tensor_rank(x), tops_tensor_shape(x),
              tops_tensor_strides(x), &options);
}

}  // namespace

bool is_inexact(const tops_tensor* x) {
  const std::string_view name = tops_dtype_name(tops_tensor_dtype(x));
  return name.find("float") != std::string_view::npos || name.starts_with("complex");
}

bool is_elsewhere(const tops_tensor* x, const tops_device* device) {
  return tops_tensor_device(x) != device && (is_dense(x) || tops_tensor_graph(x) != nullptr);
}

TensorRef wrap_again(const tops_tensor* tensor, tops_dtype dtype, void (*release)(void*), void* context) {
  return wrap(tensor, dtype, tops_tensor_is_read_only(tensor), release, context);
}

TensorRef alias_of(const tops_tensor* x, tops_dtype dtype, bool is_read_only) {
  const auto release = [](void* owner) { tops_tensor_release(static_cast<tops_tensor*>(owner)); };
  TensorRef owner = retain(x);
  TensorRef alias = wrap(x, dtype, is_read_only ? 1 : 0, release, owner.get());
  std::ignore = owner.release();
  return alias;
}

nb::object device_name(const tops_device* device) { return name_object("Device", tops_device_name(device)); }

const Tensor* as_tensor(nb::handle object) {
  return object.type().is(tensor_type) && nb::inst_ready(object) ? nb::inst_ptr<Tensor>(object) : nullptr;
}

tops_tensor* tensor_of(nb::handle object) {
  const Tensor* tensor = as_tensor(object);
  return tensor != nullptr ? tensor->get() : nullptr;
}

nb::object to_python(Tensor tensor) {
  nb::object object = nb::inst_alloc(tensor_type);
  new (nb::inst_ptr<Tensor>(object)) Tensor(std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

void bind_tensors(nb::module_& module) {
  static const PyType_Slot kSlots[] = {
      {Py_bf_getbuffer, reinterpret_cast<void*>(export_buffer)},
      {Py_bf_releasebuffer, reinterpret_cast<void*>(release_exported_buffer)},
      {0, nullptr}};
  nb::class_<Tensor> type(
      module, "Tensor", nb::type_slots(kSlots), nb::is_final(), nb::is_weak_referenceable(),
      "Elements of one type, with a shape and strides. Ops, from_dlpack, empty and load make them.");
  tensor_type = type.inc_ref().ptr();
  type.attr("__module__") = "tensorops";  // which pickles name
  bind_properties(type);
  bind_methods(type);

  module.def(
      "from_dlpack", [](nb::handle array) { return keep_array(array, nullptr); }, nb::arg("array").none(),
      "A tensor over the memory of an object with __dlpack__ or the buffer protocol. Nothing is copied.");
  module.def(
      "constant", constant, nb::arg("array").none(), nb::kw_only(), nb::arg("stream").none() = nb::none(),
      "A copy that nothing can change, on the array's device or the stream's. Use it for weights: ops "
      "keep what they derive from it, such as a packed matrix. A constant that is there is not copied.");
  module.def("mark_written", mark_written, nb::arg("array").none());
  module.def("dtype_name", [](nb::handle dtype) { return tops_dtype_name(read_dtype(dtype)); });
  module.def("empty", empty<tops_tensor_create>, nb::arg("shape"), nb::arg("dtype") = "float32",
             nb::arg("device") = "cpu", "A new row-major tensor whose elements are undefined.");
  module.def("empty_pinned", empty<tops_tensor_create_pinned>, nb::arg("shape"), nb::arg("dtype") = "float32",
             nb::arg("device") = "cuda",
             "The same on the CPU, in memory that `device` copies faster and without blocking the caller.");
  module.def("shape_only", shape_only, nb::arg("shape"), nb::arg("dtype") = "float32",
             "A shape and a type with no elements, for a backward input whose values are not needed.");
}

}  // namespace tops::python
