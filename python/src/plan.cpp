#include "plan.h"

#include "gil.h"
#include "operand.h"

namespace tops::python {

// Releasing may wait for queued work, whose end may need the lock to let a Python array go.
void Executable::Release::operator()(tops_plan* plan) const {
  PyThreadState* state = PyEval_SaveThread();
  tops_plan_release(plan);
  take_gil(state);
}

Executable::Executable(const tops_graph* graph, Stream stream, uint32_t trades) : stream_(std::move(stream)) {
  const tops_compile_options options = {sizeof options, 0, trades};
  tops_plan* plan = nullptr;
  without_gil([&] { return tops_graph_compile(graph, stream_.handle.get(), &options, &plan); });
  handle_.reset(plan);
}

tops_plan_usage Executable::usage() const {
  tops_plan_usage usage = {sizeof usage, 0, 0, 0};
  check(tops_plan_get_usage(handle_.get(), &usage));
  return usage;
}

const char* Executable::dot() const {
  const char* text = nullptr;
  without_gil([&] { return tops_plan_dot(handle_.get(), &text); });
  return text;
}

void Executable::prepare(Inputs inputs) const {
  const auto count = static_cast<int32_t>(inputs.size());
  without_gil([&] { return tops_plan_prepare(handle_.get(), inputs.data(), count, nullptr, 0); });
}

void Executable::run(Inputs inputs, std::vector<TensorRef>& results, ProfileRef* profile) const {
  std::vector<tops_tensor*> outputs;
  outputs.reserve(results.size());
  for (const TensorRef& result : results) outputs.push_back(result.get());
  const auto input_count = static_cast<int32_t>(inputs.size());
  const auto output_count = static_cast<int32_t>(outputs.size());
  tops_profile* times = nullptr;
  without_gil([&] {
    return profile != nullptr
               ? tops_plan_profile(handle_.get(), inputs.data(), input_count, outputs.data(), output_count,
                                   &times)
               : tops_plan_run(handle_.get(), inputs.data(), input_count, outputs.data(), output_count);
  });
  if (profile != nullptr) profile->reset(times);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i]) results[i].reset(outputs[i]);
  }
}

TensorRef read_target(nb::handle array, const Stream& stream) try {
  return read_array(array, stream.handle.get());
} catch (nb::python_error& error) {
  fail_within(error, "out");
}

}  // namespace tops::python
