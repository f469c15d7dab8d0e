#include "trace.h"

#include <tensorops/graph.h>

#include "gil.h"
#include "invocation.h"
#include "operand.h"
#include "plan.h"

namespace tops::python {
namespace {

// A ContextVar that holds a Trace or None.
PyObject* context_variable = nullptr;

struct Trace {
  explicit Trace(const Invocation& invocation) : stream(invocation.stream()) {
    tops_graph* created = nullptr;
    check(tops_graph_create(tops_stream_device(stream.handle.get()), &created));
    graph.reset(created, tops_graph_release);
  }

  Stream stream;                      // the plan's
  std::shared_ptr<tops_graph> graph;  // null once it has ended
  int gradient_depth = 0;             // of the functions under differentiation that are now running
};

// A task that starts during a trace gets a copy of the context, which may outlast the trace.
Trace* current_trace() {
  PyObject* value = nullptr;
  if (PyContextVar_Get(context_variable, nullptr, &value) != 0) throw nb::python_error();
  const nb::object held = nb::steal(value);  // the context holds it too
  if (value == nullptr || held.is_none()) return nullptr;
  Trace* trace = nb::cast<Trace*>(held);
  return trace->graph ? trace : nullptr;
}

nb::list inputs(const Trace& self, const Invocation& invocation) {
  nb::list symbols;
  for (const TensorRef& array : invocation.arrays())
    symbols.append(to_python(make(tops_graph_input, self.graph.get(), array.get())));
  return symbols;
}

Tensor detach(const Trace& self, nb::handle array) {
  return {make(tops_graph_detach, self.graph.get(), read_array(array, nullptr).get())};
}

void output(const Trace& self, nb::handle array) {
  check(tops_graph_output(self.graph.get(), read_array(array, nullptr).get()));
}

nb::list gradients(const Trace& self, const Tensor& result, const nb::tuple& by) {
  std::vector<const tops_tensor*> symbols;
  for (const nb::handle symbol : by) symbols.push_back(tensor_of(symbol));
  std::vector<tops_tensor*> made(symbols.size());
  without_gil([&] {
    return tops_graph_grad(self.graph.get(), result.get(), nullptr, symbols.data(),
                           static_cast<int32_t>(symbols.size()), made.data());
  });
  std::vector<TensorRef> owned(made.begin(), made.end());
  nb::list results;
  for (TensorRef& gradient : owned) results.append(to_python(std::move(gradient)));
  return results;
}

}  // namespace

Stream recording_stream(const tops_stream* named) {
  const Trace* trace = current_trace();
  if (trace == nullptr) return {};
  // A device's default stream is how an op with no tensor input says where it runs.
  const tops_stream* planned = trace->stream.handle.get();
  if (named != nullptr && named != planned &&
      named != default_stream(tops_stream_device(planned)).handle.get()) {
    fail(TOPS_ERROR_ARGUMENT, "a traced function runs on one stream; give this one to tensorops.compile");
  }
  return {{trace->graph, tops_graph_stream(trace->graph.get())}};
}

void check_in_scope(const tops_tensor* tensor) {
  const tops_graph* graph = tops_tensor_graph(tensor);
  if (graph == nullptr) return;
  if (const Trace* trace = current_trace(); trace != nullptr && trace->graph.get() == graph) return;
  fail(TOPS_ERROR_ARGUMENT,
       "the tensor is a symbol that has escaped its trace, to a later time or another thread; "
       "return it from the traced function instead");
}

void bind_traces(nb::module_& module) {
  context_variable = checked(PyContextVar_New("tensorops.trace", nullptr)).release().ptr();
  module.attr("trace_variable") = nb::handle(context_variable);
  nb::class_<Trace>(module, "Trace", nb::is_final())
      .def(nb::init<const Invocation&>())
      .def_rw("gradient_depth", &Trace::gradient_depth)
      .def("inputs", inputs)
      .def("detach", detach)
      .def("output", output)
      .def("gradients", gradients)
      .def("compile", [](const Trace& self) { return Plan(self.graph.get(), self.stream); })
      .def("end", [](Trace& self) { self.graph.reset(); });
  module.def("current_trace", current_trace, nb::rv_policy::reference);
}

}  // namespace tops::python
