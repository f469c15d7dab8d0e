#include "values.h"

#include <cstring>
#include <string_view>

namespace tops::python {
namespace {

// Far more than any list of axes, extents or sections, so that only an iterator with no end meets it.
constexpr size_t kMaxItems = size_t{1} << 20;

bool derives_from_numpy(nb::handle type, const char* name) {
  const nb::handle numpy = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy");
  if (!numpy.is_valid()) return false;
  const nb::object base = nb::getattr(numpy, name, nb::none());
  return base.is_type() && PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type.ptr()),
                                            reinterpret_cast<PyTypeObject*>(base.ptr())) != 0;
}

nb::object spelling_of_dtype(nb::handle object) {
  if (!object.is_type()) return nb::str(object);
  if (!derives_from_numpy(object, "generic")) return object.attr("__name__");
  try {
    return nb::str(nb::module_::import_("numpy").attr("dtype")(object));  // longlong is an int64 too
  } catch (nb::python_error& cause) {
    fail_from(cause, TOPS_ERROR_TYPE, "this is no element type");
  }
}

template <class T> std::vector<T> read_list(nb::handle object, T (*read)(nb::handle), const char* what) {
  if (is_number(object)) return {read(object)};
  // An array of rank 0 has `__iter__` but refuses it, so only trying tells.
  const nb::object items = nb::steal(PyObject_GetIter(object.ptr()));
  if (!items.is_valid()) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
    return {read(object)};
  }
  std::vector<T> values;
  for (const nb::handle item : items) {
    if (values.size() == kMaxItems) fail(TOPS_ERROR_SHAPE, std::string("there are too many ") + what);
    values.push_back(read(item));
  }
  return values;
}

}  // namespace

bool is_numpy(nb::handle object, const char* name) { return derives_from_numpy(object.type(), name); }

nb::object plain_number(nb::handle object) {
  if (is_number(object) || !is_numpy(object, "generic")) return nb::borrow(object);
  if (is_numpy(object, "floating")) return nb::float_(object);  // a long double's item is itself
  // A date's item may be an int too.
  const bool numeric =
      is_numpy(object, "bool_") || (is_numpy(object, "number") && !is_numpy(object, "timedelta64"));
  return numeric ? object.attr("item")() : nb::borrow(object);
}

int64_t read_integer(nb::handle object) {
  if (!PyIndex_Check(object.ptr()))
    fail(TOPS_ERROR_ARGUMENT, "expected an integer, not " + class_name(object));
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) fail(TOPS_ERROR_ARGUMENT, "the integer does not fit in 64 bits");
  if (value == -1 && PyErr_Occurred() != nullptr) {
    nb::python_error cause;
    fail_from(cause, TOPS_ERROR_ARGUMENT, "expected an integer");
  }
  return value;
}

std::vector<int64_t> read_integers(nb::handle object) { return read_list(object, read_integer, "integers"); }

double read_real(nb::handle object) {
  const double value = PyFloat_AsDouble(object.ptr());
  if (PyErr_Occurred() == nullptr) return value;
  nb::python_error cause;
  fail_from(cause, TOPS_ERROR_ARGUMENT, "expected a float");
}

std::vector<double> read_reals(nb::handle object) { return read_list(object, read_real, "floats"); }

const char* read_text(nb::handle object) {
  if (!PyUnicode_Check(object.ptr()))
    fail(TOPS_ERROR_ARGUMENT, "expected a string, not " + class_name(object));
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (text == nullptr) {
    nb::python_error cause;
    fail_from(cause, TOPS_ERROR_ARGUMENT, "the string is not valid");
  }
  if (std::strlen(text) != static_cast<size_t>(size))
    fail(TOPS_ERROR_ARGUMENT, "the string holds a null character");
  return text;
}

tops_dtype read_dtype(nb::handle object) {
  constexpr std::string_view kTorch = "torch.";
  const nb::object spelling = spelling_of_dtype(object);
  const char* name = read_text(spelling);
  if (std::string_view(name).starts_with(kTorch)) name += kTorch.size();
  tops_dtype dtype = TOPS_DTYPE_NONE;
  check(tops_dtype_find(name, &dtype));
  return dtype;
}

const tops_device* read_device(nb::handle name) {
  const tops_device* device = nullptr;
  check(tops_device_find(read_text(nb::str(name)), &device));
  return device;
}

nb::object TypeAttribute::find(nb::handle object) {
  const nb::handle type = object.type();
  if (found_ != nullptr && type.is(PyTuple_GET_ITEM(found_, 0)))
    return nb::borrow(PyTuple_GET_ITEM(found_, 1));
  nb::object attribute = type.attr(name_);
  PyObject* pair = nb::make_tuple(type, attribute).release().ptr();
  Py_XDECREF(std::exchange(found_, pair));
  return attribute;
}

nb::object TypeAttribute::get(nb::handle object) {
  const nb::object attribute = find(object);
  const descrgetfunc getter = Py_TYPE(attribute.ptr())->tp_descr_get;
  return getter != nullptr ? checked(getter(attribute.ptr(), object.ptr(), object.type().ptr()))
                           : nb::getattr(object, name_);
}

nb::tuple integer_tuple(const int64_t* values, int64_t count) {
  nb::list items;
  for (int64_t i = 0; i < count; ++i) items.append(values[i]);
  return nb::tuple(items);
}

}  // namespace tops::python
