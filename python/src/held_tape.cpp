#include "held_tape.h"

#include "foreign.h"
#include "peer_streams.h"

namespace tops::python {
namespace {

nb::tuple counts(const HeldTape& self, RecordingCache& cache) {
  const ReadyPlan ready = self.plan(cache);
  const tops_plan_info& info = ready.plan->executable.info();
  return nb::make_tuple(info.command_count, info.step_count, info.peak_bytes);
}

nb::str dot(const HeldTape& self, RecordingCache& cache) {
  return nb::str(self.plan(cache).plan->executable.dot());
}

nb::list run(const HeldTape& self, RecordingCache& cache, const Invocation& invocation,
             const nb::tuple& targets) {
  return self.run(cache, invocation, targets, nullptr);
}

// The results, the steps, the table and the trace.
nb::tuple profile(const HeldTape& self, RecordingCache& cache, const Invocation& invocation,
                  const nb::tuple& targets) {
  ProfileRef times(nullptr, tops_profile_release);
  const nb::list results = self.run(cache, invocation, targets, &times);
  nb::list steps;
  for (int32_t i = 0; i < tops_profile_step_count(times.get()); ++i) {
    const tops_step_info& step = *tops_profile_step(times.get(), i);
    steps.append(nb::make_tuple(step.command, step.name, step.backend, step.operands, step.scratch_bytes,
                                step.start, step.seconds));
  }
  return nb::make_tuple(results, steps, tops_profile_table(times.get()), tops_profile_trace(times.get()));
}

}  // namespace

HeldTape::HeldTape(Tape tape, std::vector<ValueId> outputs)
    : tape_(std::move(tape)), outputs_(std::move(outputs)) {
  tape_.add_run(outputs_, false);
  tape_.finish();
}

ReadyPlan HeldTape::plan(RecordingCache& cache) const {
  RecordingCache::Use use(cache);
  return tape_.plan(outputs_, use);
}

// Only a plan can tell which tensors are views of one constant, and the tape's own does not bind those that
// differ from one trace to another. So this asks one that would copy them all, and never runs it.
int64_t HeldTape::derived_bytes() const {
  const std::shared_ptr<tops_graph> graph = create_graph(tape_.device());
  for (ValueId value = 0; value < tape_.size(); ++value) {
    const tops_tensor* x = tape_[value].elements.get();
    if (tops_tensor_derived_bytes(x) > 0 && !is_elsewhere(x, tape_.device()))
      check(tops_graph_output(graph.get(), x));
  }
  return Executable(graph.get(), stream()).usage().derived_bytes;
}

nb::list HeldTape::run(RecordingCache& cache, const Invocation& invocation, const nb::tuple& targets,
                       ProfileRef* profile) const {
  std::vector<const tops_tensor*> arguments;
  arguments.reserve(invocation.arrays().size());
  std::vector<TensorRef> moved;
  for (const TensorRef& array : invocation.arrays()) {
    const bool is_moved = is_elsewhere(array.get(), tape_.device());
    if (is_moved) moved.push_back(copy_on(stream().handle.get(), array.get()));
    arguments.push_back((is_moved ? moved.back() : array).get());
  }
  if (!moved.empty()) wait_for(stream());  // as Tensor.to does

  const auto is_given = [&](size_t i) { return i < targets.size() && !targets[i].is_none(); };
  std::vector<TensorRef> outputs(outputs_.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_given(i)) outputs[i] = read_target(targets[i], stream());
  }
  const ReadyPlan ready = plan(cache);
  ready.plan->executable.run(tape_.inputs_for(ready, arguments).tensors, outputs, profile);
  nb::list results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_given(i)) {
      mark_written(targets[i]);
      order_after_write(targets[i], outputs[i].get(), stream().handle.get());
    }
    results.append(is_given(i) ? nb::borrow(targets[i]) : to_python(std::move(outputs[i])));
  }
  return results;
}

void bind_held_tapes(nb::module_& module) {
  nb::class_<HeldTape>(module, "HeldTape", nb::is_final())
      .def_prop_ro("stream", [](const HeldTape& self) { return self.stream(); })
      .def("counts", counts)
      .def("derived_bytes", &HeldTape::derived_bytes)
      .def("dot", dot)
      .def("run", run)
      .def("profile", profile);
}

}  // namespace tops::python
