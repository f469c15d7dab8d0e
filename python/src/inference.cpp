#include "inference.h"

namespace tops::python {

// A view of a placeholder would be recorded in its graph, and a shape-only tensor has no strides. So it takes
// the view of a dense tensor, which nothing reads.
TensorRef infer_view(const tops_tensor* x, const ViewStep& step) try {
  alignas(std::max_align_t) static char nowhere = 0;
  const TensorRef dense = make(tops_tensor_wrap, &nowhere, tops_tensor_dtype(x), tops_tensor_rank(x),
                               tops_tensor_shape(x), tops_tensor_strides(x), nullptr);
  return placeholder_for(step.of(dense.get()).get(), tops_tensor_device(x));
} catch (const nb::python_error& error) {
  if (!is_library_error(error)) throw;
  return nullptr;
}

std::vector<TensorRef> infer_outputs(const Call& call, std::span<const tops_tensor* const> inputs) {
  std::vector<tops_tensor*> outputs(call.counts[1]);
  if (tops_error* error =
          tops_infer(call.command.get(), inputs.data(), call.counts[0], outputs.data(), call.counts[1])) {
    tops_error_release(error);
    return {};
  }
  return {outputs.begin(), outputs.end()};
}

std::vector<int> entries_made_by(const CallStep& step) {
  const Call& call = step.call;
  if (call.pass != TOPS_FORWARD || call.wanted != 0 || step.attributes.names_backend()) return {};
  std::vector<int> entries;
  for (int i = 0; i < call.counts[1]; ++i) {
    const tops_slot_info* slot = tops_op_output(tops_command_op(call.command.get()), i);
    if (slot == nullptr || (slot->flags & (TOPS_SLOT_OPTIONAL | TOPS_SLOT_VARIADIC)) != 0 ||
        step.operands[call.counts[0] + i] != kNoValue)
      return {};
    entries.push_back(call.counts[0] + i);
  }
  return entries;
}

}  // namespace tops::python
