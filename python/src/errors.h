// Failures, which all reach Python as tensorops.Error.
#pragma once

#include <nanobind/nanobind.h>
#include <tensorops/tensorops.h>

#include <string>

namespace tops::python {

namespace nb = nanobind;

[[noreturn]] void fail(tops_code code, const std::string& message);
// Takes the error over.
[[noreturn]] void fail(tops_error* error);
// Keeps another library's exception as the cause. An interrupt or an exit passes through unchanged.
[[noreturn]] void fail_from(nb::python_error& cause, tops_code code, const std::string& message);
// Throws `error` again, with `context` before its message if it is a tensorops.Error.
[[noreturn]] void fail_within(nb::python_error& error, const std::string& context);

// Whether it is a tensorops.Error, and not an interrupt or another library's exception.
bool is_library_error(const nb::python_error& error);

inline void check(tops_error* error) {
  if (error != nullptr) fail(error);
}

// Owns the result of a CPython call, which is null after an exception.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

std::string class_name(nb::handle object);

}  // namespace tops::python
