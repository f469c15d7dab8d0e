#include "communicator.h"
#include "files.h"
#include "held_tape.h"
#include "invocation.h"
#include "op_type.h"
#include "registry.h"
#include "stream.h"
#include "tensor.h"
#include "trace.h"
#include "tree.h"

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tops::python;
  // Tensors that are still alive at exit are no fault, and the package prints nothing.
  nb::set_leak_warnings(false);
  bind_tensors(module);
  bind_files(module);
  bind_streams(module);
  bind_communicators(module);
  bind_ops(module);
  bind_registry(module);
  bind_trees(module);
  bind_invocations(module);
  bind_held_tapes(module);
  bind_traces(module);
}
