// The registry's description of itself.
#include "dispatch/registry.h"

#include <tensorops/tensorops.h>

#include "barrier.h"

using namespace tops;

namespace {

bool is_pass(tops_pass pass) { return pass == TOPS_FORWARD || pass == TOPS_BACKWARD; }

}  // namespace

int32_t tops_backend_count(void) {
  return api_getter([] { return static_cast<int32_t>(registry().backends().size()); });
}

const tops_backend_info* tops_backend_at(int32_t index) {
  return api_getter([&] {
    const auto* backend = item_at(registry().backends(), index);
    return backend ? &(*backend)->info : nullptr;
  });
}

int32_t tops_plugin_count(void) {
  return api_getter([] { return static_cast<int32_t>(registry().records().size()); });
}

const tops_plugin_info* tops_plugin_at(int32_t index) {
  return api_getter([&] { return item_at(registry().records(), index); });
}

const tops_library_info* tops_library_at(int32_t index) {
  const DefaultFloatState float_state;
  return api_getter([&] { return registry().library_at(index); });
}

int32_t tops_op_count(void) {
  return api_getter([] { return static_cast<int32_t>(registry().ops().size()); });
}

const tops_op* tops_op_at(int32_t index) {
  return api_getter([&] {
    const auto* op = item_at(registry().ops(), index);
    return op ? op->get() : nullptr;
  });
}

tops_error* tops_op_find(const char* name, const tops_op** op) {
  return api_result(op, "op", [&] { return &registry().op(name); });
}

const tops_op_info* tops_op_describe(const tops_op* op) { return op ? &op->listed : nullptr; }

const tops_slot_info* tops_op_input(const tops_op* op, int32_t index) {
  return op ? item_at(op->inputs.infos, index) : nullptr;
}

const tops_slot_info* tops_op_output(const tops_op* op, int32_t index) {
  return op ? item_at(op->outputs.infos, index) : nullptr;
}

const tops_attr_info* tops_op_attr(const tops_op* op, int32_t index) {
  return op ? item_at(op->attrs, index) : nullptr;
}

const tops_backend_info* tops_op_backend(const tops_op* op, tops_pass pass, int32_t index) {
  if (op == nullptr || !is_pass(pass) || index < 0) return nullptr;
  const Backend* previous = nullptr;  // a backend's kernels for one op are neighbours
  for (const Kernel& kernel : op->kernels[pass]) {
    if (kernel.backend != previous && index-- == 0) return &kernel.backend->info;
    previous = kernel.backend;
  }
  return nullptr;
}

int32_t tops_op_decomposes(const tops_op* op, tops_pass pass) {
  return op != nullptr && is_pass(pass) && op->decompositions[pass].run != nullptr;
}
