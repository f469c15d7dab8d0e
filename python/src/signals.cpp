#include "signals.h"

#include "errors.h"

namespace tops::python {
namespace {

// Handlers run on no other thread, so the others need not wait for the interpreter's lock to find that out.
unsigned long main_thread = 0;

}  // namespace

void note_main_thread() {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  const nb::object after_fork = nb::cpp_function([] { main_thread = PyThread_get_thread_ident(); });
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("after_in_child") = after_fork);
}

int32_t handle_signals(void* /*context*/, const char* /*op*/, double /*done*/) noexcept {
  if (PyThread_get_thread_ident() != main_thread) return 0;
  const PyGILState_STATE state = PyGILState_Ensure();
  const int status = PyErr_CheckSignals();
  PyGILState_Release(state);
  return status;
}

}  // namespace tops::python
