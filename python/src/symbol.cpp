#include "symbol.h"

#include <tensorops/graph.h>

#include "trace.h"

namespace tops::python {

tops_tensor* handle_of(const Symbol& symbol) { return symbol.handle.get(); }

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
  if (!is_symbol(tensor)) return {step.of(tensor.get()), tensor.origin};
  return trace_of(*tensor.symbol).view(tensor, step);
}

}  // namespace tops::python
