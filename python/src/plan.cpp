#include "plan.h"

#include "foreign.h"
#include "gil.h"
#include "invocation.h"
#include "operand.h"
#include "peer_streams.h"

namespace tops::python {
namespace {

// `targets` has an array or None for each output, or is empty. What is given is what is returned.
nb::list replay(const HeldExecutable& self, const Invocation& invocation, const nb::tuple& targets) {
  const Executable& plan = *self.executable;
  std::vector<const tops_tensor*> inputs;
  inputs.reserve(invocation.arrays().size());
  for (const TensorRef& array : invocation.arrays()) inputs.push_back(array.get());

  const auto is_given = [&](size_t i) { return i < targets.size() && !targets[i].is_none(); };
  std::vector<TensorRef> outputs(plan.info().output_count);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_given(i)) outputs[i] = read_target(targets[i], plan.stream());
  }
  plan.run(inputs, outputs);
  nb::list results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_given(i)) {
      mark_written(targets[i]);
      order_after_write(targets[i], outputs[i].get(), plan.stream().handle.get());
    }
    results.append(is_given(i) ? nb::borrow(targets[i]) : to_python(std::move(outputs[i])));
  }
  return results;
}

template <auto kField> int64_t get(const HeldExecutable& self) { return self.executable->info().*kField; }

}  // namespace

// Releasing may wait for queued work, whose end may need the lock to let a Python array go.
void Executable::Release::operator()(tops_plan* plan) const {
  PyThreadState* state = PyEval_SaveThread();
  tops_plan_release(plan);
  take_gil(state);
}

Executable::Executable(const tops_graph* graph, Stream stream) : stream_(std::move(stream)) {
  tops_plan* plan = nullptr;
  without_gil([&] { return tops_graph_compile(graph, stream_.handle.get(), nullptr, &plan); });
  handle_.reset(plan);
}

const char* Executable::dot() const {
  const char* text = nullptr;
  without_gil([&] { return tops_plan_dot(handle_.get(), &text); });
  return text;
}

void Executable::run(std::span<const tops_tensor* const> inputs, std::vector<TensorRef>& results) const {
  std::vector<tops_tensor*> outputs;
  outputs.reserve(results.size());
  for (const TensorRef& result : results) outputs.push_back(result.get());
  without_gil([&] {
    return tops_plan_run(handle_.get(), inputs.data(), static_cast<int32_t>(inputs.size()), outputs.data(),
                         static_cast<int32_t>(outputs.size()));
  });
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i]) results[i].reset(outputs[i]);
  }
}

TensorRef read_target(nb::handle array, const Stream& stream) try {
  return read_array(array, stream.handle.get());
} catch (nb::python_error& error) {
  fail_within(error, "out");
}

void bind_plans(nb::module_& module) {
  nb::class_<HeldExecutable>(module, "Executable", nb::is_final())
      .def_prop_ro("command_count", get<&tops_plan_info::command_count>)
      .def_prop_ro("step_count", get<&tops_plan_info::step_count>)
      .def_prop_ro("peak_bytes", get<&tops_plan_info::peak_bytes>)
      .def_prop_ro("stream", [](const HeldExecutable& self) { return self.executable->stream(); })
      .def("dot", [](const HeldExecutable& self) { return self.executable->dot(); })
      .def("run", replay);
}

}  // namespace tops::python
