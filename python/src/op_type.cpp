// The type is made by hand: a nanobind class would be called through a tuple and a dict, which costs as much
// as a small op does.
#include "op_type.h"

#include <structmember.h>

#include "calls.h"
#include "values.h"

namespace tops::python {
namespace {

struct OpObject {
  PyObject base;
  vectorcallfunc call;
  PyObject* dict;  // ops.py puts the name, docstring, signature and `backward` here
  Callee* callee;
};

OpObject& as_op(PyObject* self) { return *reinterpret_cast<OpObject*>(self); }

template <auto kPass> PyObject* call(PyObject* self, PyObject* const* values, size_t count, PyObject* names) {
  try {
    return kPass(*as_op(self).callee, values, static_cast<int>(PyVectorcall_NARGS(count)), names)
        .release()
        .ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(as_op(self).dict);
  delete as_op(self).callee;
  type->tp_free(self);
  Py_DECREF(type);
}

// With this, help() and inspect take an op for a function. Like a built-in one, it does not bind to an
// instance.
PyObject* unbound(PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); }

// Pickle takes a string for the name of a global.
PyObject* reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

PyObject* repr(PyObject* self) {
  const nb::object name = nb::steal(reduce(self, nullptr));
  return name.is_valid() ? PyUnicode_FromFormat("<tensorops.ops.%S>", name.ptr()) : nullptr;
}

nb::object make_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(OpObject, call), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(OpObject, dict), READONLY, nullptr},
      {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
  // dir() and functools.wraps read `__dict__`.
  static PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {Py_tp_methods, methods},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(unbound)},
                         {Py_tp_repr, reinterpret_cast<void*>(repr)},
                         {}};
  constexpr unsigned kFlags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                              Py_TPFLAGS_DISALLOW_INSTANTIATION;
  PyType_Spec spec = {"tensorops._native.Op", sizeof(OpObject), 0, kFlags, slots};
  return checked(PyType_FromSpec(&spec));
}

nb::object make_op(nb::handle type, nb::handle name, bool backward) {
  const tops_op* op = nullptr;
  check(tops_op_find(read_text(name), &op));
  nb::object self = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
  as_op(self.ptr()).call = backward ? call<call_backward> : call<call_forward>;
  as_op(self.ptr()).callee = new Callee(op, backward ? TOPS_BACKWARD : TOPS_FORWARD);
  return self;
}

}  // namespace

void bind_ops(nb::module_& module) {
  const nb::handle type = make_type().release();
  module.attr("Op") = type;
  module.def(
      "make_op", [type](nb::handle name, bool backward) { return make_op(type, name, backward); },
      nb::arg("name"), nb::arg("backward"));
}

}  // namespace tops::python
