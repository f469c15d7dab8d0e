// Calls into the library that let other Python threads run.
#pragma once

#include <unistd.h>

#include "errors.h"

namespace tops::python {

// Before Python 3.14, a daemon thread that wants the lock while the interpreter exits is unwound, and would
// run destructors without it. It sleeps instead, as it does from 3.14 on.
inline void take_gil(PyThreadState* state) noexcept {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    for (;;) pause();
  }
}

// `call` returns a tops_error*, and neither throws nor touches a Python object.
template <class Call> void without_gil(Call call) {
  PyThreadState* state = PyEval_SaveThread();
  tops_error* error = call();
  take_gil(state);
  if (error != nullptr &&
      PyErr_Occurred() != nullptr) {  // a signal's handler raised, and so cancelled the call
    tops_error_release(error);
    throw nb::python_error();
  }
  check(error);
}

}  // namespace tops::python
