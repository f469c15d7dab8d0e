#include "symbol.h"

#include <unordered_map>

#include "trace.h"

namespace tops::python {

tops_tensor* handle_of(const Symbol& symbol) { return symbol.handle.get(); }

void append_layout(std::string& key, const tops_tensor* x) {
  const int32_t rank = tops_tensor_rank(x);
  key += static_cast<char>(tops_tensor_dtype(x));
  key += static_cast<char>(rank);
  if (rank == 0) return;
  for (const int64_t* dims : {tops_tensor_shape(x), tops_tensor_strides(x)})
    key.append(reinterpret_cast<const char*>(dims), rank * sizeof *dims);
}

std::shared_ptr<tops_graph> create_graph(const tops_device* device) {
  tops_graph* graph = nullptr;
  check(tops_graph_create(device, &graph));
  return {graph, tops_graph_release};
}

TensorRef placeholder_for(const tops_tensor* x, const tops_device* device) {
  constexpr size_t kCapacity = 1024;
  static auto* const known = new std::unordered_map<std::string, TensorRef>;
  static auto* const graphs = new std::unordered_map<const tops_device*, std::shared_ptr<tops_graph>>;
  static auto* const key = new std::string;
  key->assign(tops_device_name(device)).push_back('\0');
  append_layout(*key, x);
  if (const auto found = known->find(*key); found != known->end()) return retain(found->second.get());
  // A graph only grows, so it serves a limited number. The last of its placeholders frees it.
  if (known->size() == kCapacity) {
    known->clear();
    graphs->clear();
  }
  std::shared_ptr<tops_graph>& graph = (*graphs)[device];
  if (!graph) graph = create_graph(device);
  return retain(known->emplace(*key, make(tops_graph_input, graph.get(), x)).first->second.get());
}

TensorRef ViewStep::of(const tops_tensor* x) const {
  const auto count = static_cast<int32_t>(arguments.size());
  switch (kind) {
    case Kind::Reshape:
      return make(tops_tensor_reshape, x, count, arguments.data());
    case Kind::Permute:
      return make(tops_tensor_permute, x, count, arguments.data());
    case Kind::Broadcast:
      return make(tops_tensor_broadcast, x, count, arguments.data());
    case Kind::Slice:
      return make(tops_tensor_slice, x, arguments[0], arguments[1], arguments[2], arguments[3]);
    case Kind::Flip:
      return make(tops_tensor_flip, x, arguments[0]);
    default:
      tops_graph* graph = tops_tensor_graph(x);
      return graph != nullptr ? make(tops_graph_detach, graph, x) : retain(x);
  }
}

Tensor take_view(const Tensor& tensor, const ViewStep& step) {
  if (is_symbol(tensor)) return trace_of(*tensor.symbol).view(tensor, step);
  Tensor view = {step.of(tensor.get()), tensor.origin};
  if (Trace* trace = current_trace()) trace->note_view(tensor, view);
  return view;
}

}  // namespace tops::python
