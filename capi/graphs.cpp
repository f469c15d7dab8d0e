// Recording graphs.
#include <tensorops/graph.h>

#include "barrier.h"
#include "graph/graph.h"

using namespace tops;

tops_error* tops_graph_create(const tops_device* device, tops_graph** graph) {
  return api_result(graph, "graph", [&] { return new tops_graph(device_or_cpu(device)); });
}

void tops_graph_release(tops_graph* graph) { const Ref<tops_graph> dropped(graph); }

tops_stream* tops_graph_stream(tops_graph* graph) { return graph ? &graph->stream() : nullptr; }

tops_graph* tops_tensor_graph(const tops_tensor* tensor) { return tensor ? graph_of(*tensor) : nullptr; }

tops_error* tops_graph_input(tops_graph* graph, const tops_tensor* like, tops_tensor** symbol) {
  return api_result(symbol, "symbol",
                    [&] { return require(graph, "graph").input(require(like, "like")).release(); });
}

tops_error* tops_graph_scalar(tops_graph* graph, const tops_tensor* like, tops_tensor** symbol) {
  return api_result(symbol, "symbol",
                    [&] { return require(graph, "graph").scalar(require(like, "like")).release(); });
}

tops_error* tops_graph_set_seed(tops_graph* graph, const tops_tensor* seed, const tops_tensor* offset) {
  return api([&] { require(graph, "graph").set_seed(seed, offset); });
}

tops_error* tops_graph_bind(tops_graph* graph, const tops_tensor* tensor, tops_tensor** symbol) {
  return api_result(symbol, "symbol",
                    [&] { return require(graph, "graph").bind(require(tensor, "tensor")).release(); });
}

tops_error* tops_graph_detach(tops_graph* graph, const tops_tensor* tensor, tops_tensor** symbol) {
  return api_result(symbol, "symbol",
                    [&] { return require(graph, "graph").view(require(tensor, "tensor"), {}).release(); });
}

tops_error* tops_graph_output(tops_graph* graph, const tops_tensor* tensor) {
  return api([&] { require(graph, "graph").output(require(tensor, "tensor")); });
}

tops_error* tops_graph_advance(tops_graph* graph) {
  return api([&] { require(graph, "graph").advance(); });
}

tops_error* tops_graph_grad(tops_graph* graph, const tops_tensor* result, const tops_tensor* seed,
                            const tops_tensor* const* by, int32_t count, tops_tensor** grads) {
  return api([&] { require(graph, "graph").grad(require(result, "result"), seed, {by, count}, grads); });
}

tops_error* tops_graph_begin_checkpoint(tops_graph* graph) {
  return api([&] { require(graph, "graph").begin_checkpoint(); });
}

tops_error* tops_graph_end_checkpoint(tops_graph* graph) {
  return api([&] { require(graph, "graph").end_checkpoint(); });
}

tops_error* tops_graph_name_input(tops_graph* graph, int32_t index, const char* name) {
  return api(
      [&] { require(graph, "graph").name_port(&graph::Recording::inputs, index, &require(name, "name")); });
}

tops_error* tops_graph_name_output(tops_graph* graph, int32_t index, const char* name) {
  return api(
      [&] { require(graph, "graph").name_port(&graph::Recording::outputs, index, &require(name, "name")); });
}

tops_error* tops_graph_name_axis(tops_graph* graph, const tops_tensor* symbol, int64_t axis,
                                 const char* name) {
  return api(
      [&] { require(graph, "graph").name_axis(require(symbol, "symbol"), axis, &require(name, "name")); });
}

tops_error* tops_graph_size(tops_graph* graph, const char* expression, int64_t* size) {
  return api_result(size, "size",
                    [&] { return require(graph, "graph").size(&require(expression, "expression")); });
}

tops_error* tops_graph_set_example_extent(tops_graph* graph, int64_t extent) {
  return api([&] { require(graph, "graph").set_example_extent(extent); });
}
