// Handles over the parts of graph.h that are about sizes that vary.
#pragma once

#include "graph/support.h"

namespace tops::test {

// A null name leaves its axis as it is.
inline Tensor named(const Graph& graph, Tensor symbol, Words names) {
  int64_t axis = 0;
  for (const char* name : names) {
    if (name != nullptr) check(tops_graph_name_axis(graph.get(), symbol.get(), axis, name));
    ++axis;
  }
  return symbol;
}

inline Tensor varying_input(const Graph& graph, const Shape& example, Words names) {
  return named(graph, graph.input(Tensor::shape_only(TOPS_FLOAT32, example)), names);
}

inline int64_t size_of(const Graph& graph, const std::string& expression) {
  int64_t size = 0;
  check(tops_graph_size(graph.get(), expression.c_str(), &size));
  return size;
}

inline Tensor reshape_or_copy(tops_stream* stream, const Tensor& x, const Shape& shape) {
  return Tensor::make(tops_tensor_reshape_or_copy, stream, x.get(), count_of(shape), shape.data());
}

inline tops_plan_usage usage_of(const Plan& plan) {
  tops_plan_usage usage = {sizeof(usage), 0, 0, 0};
  check(tops_plan_get_usage(plan.get(), &usage));
  return usage;
}

}  // namespace tops::test
