#include "errors.h"

namespace tops::python {
namespace {

nb::object error_type() { return nb::module_::import_("tensorops._errors").attr("Error"); }

nb::object make_error(tops_code code, const std::string& message) {
  // A message may quote a file's name or content, which need not be UTF-8.
  const auto size = static_cast<Py_ssize_t>(message.size());
  return error_type()(checked(PyUnicode_DecodeUTF8(message.data(), size, "backslashreplace")), code);
}

[[noreturn]] void throw_error(const nb::object& error) {
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

}  // namespace

void fail(tops_code code, const std::string& message) { throw_error(make_error(code, message)); }

void fail(tops_error* error) {
  const tops_code code = tops_error_code(error);
  const std::string message = tops_error_message(error);
  tops_error_release(error);
  fail(code, message);
}

void fail_from(nb::python_error& cause, tops_code code, const std::string& message) {
  if (!cause.matches(PyExc_Exception)) throw std::move(cause);
  const std::string reason = nb::str(cause.value()).c_str();
  const nb::object error = make_error(code, message + ": " + reason.substr(0, reason.find('\n')));
  error.attr("__cause__") = cause.value();
  throw_error(error);
}

bool is_library_error(const nb::python_error& error) { return error.matches(error_type()); }

void fail_within(nb::python_error& error, const std::string& context) {
  if (is_library_error(error)) {
    error.value().attr("args") = nb::make_tuple(nb::str((context + ": ").c_str()) + nb::str(error.value()));
  }
  throw std::move(error);
}

std::string class_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

}  // namespace tops::python
