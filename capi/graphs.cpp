// Graphs and plans.
#include <tensorops/graph.h>

#include "barrier.h"
#include "core/sized.h"
#include "graph/executor/plan.h"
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

tops_error* tops_graph_compile(const tops_graph* graph, tops_stream* stream,
                               const tops_compile_options* options, tops_plan** plan) {
  return api_result(plan, "plan", [&] {
    return new tops_plan(require(graph, "graph").recording(), stream_or_default(stream),
                         read_options(options));
  });
}

void tops_plan_release(tops_plan* plan) { delete plan; }

tops_error* tops_plan_run(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                          tops_tensor** outputs, int32_t output_count) {
  return api([&] { require(plan, "plan").run({inputs, input_count}, {outputs, output_count}); });
}

const tops_plan_info* tops_plan_describe(const tops_plan* plan) { return plan ? &plan->info() : nullptr; }

tops_error* tops_plan_dot(const tops_plan* plan, const char** text) {
  return api_result(text, "text", [&] { return require(plan, "plan").dot(); });
}
