// Python's numbers, strings and type names, read into C values.
#pragma once

#include <vector>

#include "errors.h"

namespace tops::python {

// Whether `object` is a numpy.<name>. NumPy is not imported for this: it is no dependency.
bool is_numpy(nb::handle object, const char* name);

inline bool is_number(nb::handle object) { return PyLong_Check(object.ptr()) || PyFloat_Check(object.ptr()); }
inline bool is_sequence(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

// A NumPy scalar as Python's own bool, int or float; anything else as it is.
nb::object plain_number(nb::handle object);

int64_t read_integer(nb::handle object);
// One integer, or any iterable of them.
std::vector<int64_t> read_integers(nb::handle object);
double read_real(nb::handle object);
// One float, or any iterable of them.
std::vector<double> read_reals(nb::handle object);
// Lives as long as `object`.
const char* read_text(nb::handle object);
// A type's name, or NumPy's or PyTorch's object for it.
tops_dtype read_dtype(nb::handle object);
const tops_device* read_device(nb::handle name);

// An attribute that a type defines, for a hot path: it is looked up again only when the type changes.
class TypeAttribute {
 public:
  explicit constexpr TypeAttribute(const char* name) : name_(name) {}

  nb::object get(nb::handle object);
  // As a method with no arguments.
  nb::object call(nb::handle object) {
    return checked(PyObject_CallOneArg(find(object).ptr(), object.ptr()));
  }

 private:
  nb::object find(nb::handle object);

  const char* name_;
  PyObject* found_ = nullptr;  // a tuple of the type and its attribute
};

nb::tuple integer_tuple(const int64_t* values, int64_t count);

}  // namespace tops::python
