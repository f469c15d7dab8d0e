#include "registry.h"

#include <cstring>

#include "values.h"

namespace tops::python {
namespace {

// Paths and a plugin's words need not be UTF-8.
nb::object text(const char* bytes) {
  if (bytes == nullptr) return nb::str("");
  return checked(
      PyUnicode_DecodeUTF8(bytes, static_cast<Py_ssize_t>(std::strlen(bytes)), "backslashreplace"));
}

// Describes at(0), at(1), ... up to the first null.
template <class At, class Describe> nb::tuple collect(At at, Describe describe) {
  nb::list items;
  for (int32_t i = 0; at(i) != nullptr; ++i) items.append(describe(at(i)));
  return nb::tuple(items);
}

nb::object value_of(const tops_attr* attr) {
  switch (attr != nullptr ? attr->type : TOPS_ATTR_NONE) {
    case TOPS_ATTR_BOOL:
      return nb::bool_(attr->integer != 0);
    case TOPS_ATTR_INT:
      return nb::int_(attr->integer);
    case TOPS_ATTR_FLOAT:
      return nb::float_(attr->real);
    case TOPS_ATTR_STRING:
      return text(attr->string);
    case TOPS_ATTR_DTYPE:
      return text(tops_dtype_name(static_cast<tops_dtype>(attr->integer)));
    case TOPS_ATTR_INTS:
      return integer_tuple(attr->list, attr->count);
    case TOPS_ATTR_FLOATS:
      return collect([attr](int32_t i) { return i < attr->count ? attr->reals + i : nullptr; },
                     [](const double* item) { return nb::float_(*item); });
    default:
      return nb::none();
  }
}

nb::tuple describe_slot(const tops_slot_info* slot) {
  const auto has = [slot](uint32_t flag) { return (slot->flags & flag) != 0; };
  return nb::make_tuple(text(slot->name), text(slot->doc), has(TOPS_SLOT_OPTIONAL), has(TOPS_SLOT_VARIADIC),
                        has(TOPS_SLOT_DIFFERENTIABLE), slot->needs_output_grads, slot->needs_inputs,
                        slot->needs_outputs, slot->needs_input_shapes);
}

nb::tuple describe_attr(const tops_attr_info* attr) {
  const auto choice = [attr](int32_t i) { return i < attr->choice_count ? attr->choices[i] : nullptr; };
  return nb::make_tuple(text(attr->name), text(attr->doc), attr->type, attr->required != 0,
                        value_of(attr->default_value), collect(choice, text));
}

nb::tuple describe_op(nb::handle name) {
  const tops_op* op = nullptr;
  check(tops_op_find(read_text(name), &op));
  const tops_op_info& info = *tops_op_describe(op);
  return nb::make_tuple(
      text(info.name), text(info.family), text(info.doc), (info.flags & TOPS_OP_DIFFERENTIABLE) != 0,
      info.forward_ulps, info.backward_ulps, text(info.accuracy),
      collect([op](int32_t i) { return tops_op_input(op, i); }, describe_slot),
      collect([op](int32_t i) { return tops_op_output(op, i); }, describe_slot),
      collect([op](int32_t i) { return tops_op_attr(op, i); }, describe_attr),
      (info.flags & TOPS_OP_DYNAMIC_SHAPE) != 0, (info.flags & TOPS_OP_TAKES_STORAGE_TYPES) != 0,
      (info.flags & TOPS_OP_TAKES_COMPLEX) != 0);
}

}  // namespace

void bind_registry(nb::module_& module) {
  module.def("version", tops_version);
  module.def("describe_op", describe_op, nb::arg("name"));
  module.def("op_names", [] {
    return collect(tops_op_at, [](const tops_op* op) { return text(tops_op_describe(op)->name); });
  });
  module.def("backends", [] {
    return collect(tops_backend_at, [](const tops_backend_info* backend) {
      return nb::make_tuple(text(backend->name), text(backend->device_type), text(backend->origin));
    });
  });
  module.def("libraries", [] {
    return collect(tops_library_at, [](const tops_library_info* library) {
      return nb::make_tuple(text(library->name), library->loaded != 0, text(library->version),
                            text(library->detail), text(library->backend));
    });
  });
  module.def("plugins", [] {
    return collect(tops_plugin_at, [](const tops_plugin_info* plugin) {
      return nb::make_tuple(text(plugin->path), plugin->loaded != 0, text(plugin->detail));
    });
  });
}

}  // namespace tops::python
