#include "plan.h"

#include "gil.h"
#include "operand.h"

namespace tops::python {

// Releasing may wait for queued work, whose end may need the lock to let a Python array go.
void Plan::Release::operator()(tops_plan* plan) const {
  PyThreadState* state = PyEval_SaveThread();
  tops_plan_release(plan);
  take_gil(state);
}

Plan::Plan(const tops_graph* graph, Stream stream) : stream_(std::move(stream)) {
  tops_plan* plan = nullptr;
  without_gil([&] { return tops_graph_compile(graph, stream_.handle.get(), nullptr, &plan); });
  handle_.reset(plan);
}

const char* Plan::dot() const {
  const char* text = nullptr;
  without_gil([&] { return tops_plan_dot(handle_.get(), &text); });
  return text;
}

nb::list Plan::run(const Invocation& invocation, const nb::tuple& given) const {
  std::vector<const tops_tensor*> inputs;
  inputs.reserve(invocation.arrays().size());
  for (const TensorRef& array : invocation.arrays()) inputs.push_back(array.get());

  const auto count = static_cast<size_t>(info().output_count);
  const auto is_given = [&](size_t i) { return i < given.size() && !given[i].is_none(); };
  std::vector<TensorRef> owned(count);
  std::vector<tops_tensor*> outputs(count);
  try {
    for (size_t i = 0; i < count; ++i) {
      if (is_given(i)) owned[i] = read_array(given[i], stream_.handle.get());
      outputs[i] = owned[i].get();
    }
  } catch (nb::python_error& error) {
    fail_within(error, "out");
  }
  without_gil([&] {
    return tops_plan_run(handle_.get(), inputs.data(), static_cast<int32_t>(inputs.size()), outputs.data(),
                         static_cast<int32_t>(count));
  });
  for (size_t i = 0; i < count; ++i) {
    if (!owned[i]) owned[i].reset(outputs[i]);
  }
  nb::list results;
  for (size_t i = 0; i < count; ++i)
    results.append(is_given(i) ? nb::borrow(given[i]) : to_python(std::move(owned[i])));
  return results;
}

void bind_plans(nb::module_& module) {
  nb::class_<Plan>(module, "Plan", nb::is_final(), "What a compiled function runs for one signature.")
      .def_prop_ro(
          "command_count", [](const Plan& self) { return self.info().command_count; },
          "The commands that run, with the backward pass.")
      .def_prop_ro(
          "step_count", [](const Plan& self) { return self.info().step_count; },
          "The same, where a fused chain counts once.")
      .def_prop_ro(
          "peak_bytes", [](const Plan& self) { return self.info().peak_bytes; },
          "The memory that it holds on its device, besides the arguments and the results.")
      .def("dot", &Plan::dot, "The plan in Graphviz's DOT language, with a box round each fused chain.")
      .def("_run", &Plan::run)
      .def("__repr__", [](const Plan& self) {
        const tops_plan_info& info = self.info();
        return nb::str("Plan(command_count={}, step_count={}, peak_bytes={})")
            .format(info.command_count, info.step_count, info.peak_bytes);
      });
}

}  // namespace tops::python
