// What plans allocate at sizes that vary, and how they fare when that fails.
#include "faults/shortage.h"
#include "graph/varying.h"

namespace tops::test {
namespace {

Plan small_network(const Stream& stream) {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = varying_input(graph, {1, 16}, {"rows"});
  const Tensor hidden = ops("gelu", {ops("add", {ops("matmul", {x, counting({16, 32})}), x.slice(1, 0, 1)})});
  const Tensor mean = ops("divide", {ops("softmax", {hidden}), Tensor::scalar_int(size_of(graph, "rows"))});
  return graph.output({ops("sum", {mean}, {int_attr("axes", 0)})}).compile(Fusion::On, stream);
}

TEST_CASE("warm runs allocate nothing, as their sizes change") {
  NEEDS_HEAP();
  const Plan plan = small_network(Stream(1));
  Tensors inputs;
  for (int64_t rows = 1; rows <= 60; ++rows) plan.run({inputs.emplace_back(counting({rows * 37 % 61, 16}))});
  Tensor out = filled({32}, 0);
  const int64_t before = allocation_count();
  for (const Tensor& x : inputs) {
    const tops_tensor* input = x.get();
    check(tops_plan_run(plan.get(), &input, 1, out.slot(), 1));
  }
  CHECK(allocation_count() == before);
}

TEST_CASE("ever new sizes do not grow a plan") {
  NEEDS_HEAP();
  const Plan plan = small_network(Stream(1));
  const Tensor x = counting({1000, 16});
  const auto run_from = [&](int64_t rows) {
    for (const int64_t last = rows - 400; rows > last; --rows) plan.run({x.slice(0, 0, rows)});
  };
  run_from(1000);
  const int64_t before = heap_use().bytes;
  run_from(600);
  CHECK(heap_use().bytes < before + before / 10);
}

TEST_CASE("named axes, dynamic ops and profiles survive the failure of each allocation") {
  NEEDS_HEAP();
  NEEDS_DTYPE(TOPS_INT64);
  const Tensor example = counting({1, 3});
  const Tensor data = run("sin", {counting({4, 3})});
  fail_each_allocation([&](Shortage& call) {
    const auto graph = call.make<tops_graph, tops_graph_release>(tops_graph_create, nullptr);
    tops_stream* recorder = tops_graph_stream(graph.get());
    const auto record = [&](const char* op, const Tensors& inputs, const Attrs& attrs = {}) {
      return call.forward(Command(op, attrs).get(), recorder, inputs, {Tensor()})[0];
    };
    const Tensor x = call.tensor(tops_graph_input, graph.get(), example.get());
    call(tops_graph_name_axis, graph.get(), x.get(), 0, "a_name_too_long_for_a_short_string");
    call(tops_graph_name_input, graph.get(), 0, "a name too long for a short string");
    int64_t count = 0;
    call(tops_graph_size, graph.get(), "3 * a_name_too_long_for_a_short_string", &count);
    const Tensor flat = call.tensor(tops_tensor_reshape_or_copy, recorder,
                                    call.tensor(tops_tensor_transpose, x.get(), 0, 1).get(), 1, &count);
    const Tensor halves =
        record("full", {number(0.5)}, {int_attr("shape", count), dtype_attr("dtype", TOPS_FLOAT32)});
    const Tensor places = record("nonzero", {record("greater", {flat, halves})});
    const Tensor kept = record("take", {record("add", {flat, halves}), places});
    const Tensor loss =
        record("sum", {record("divide", {record("tanh", {kept}), Tensor::scalar_int(count)})});
    const tops_tensor* by = x.get();
    const Tensor gradient = call.tensor(tops_graph_grad, graph.get(), loss.get(), nullptr, &by, 1);
    for (const Tensor& output : {places, kept, gradient}) call(tops_graph_output, graph.get(), output.get());

    const auto stream = call.stream(1);
    const auto plan =
        call.make<tops_plan, tops_plan_release>(tops_graph_compile, graph.get(), stream.get(), nullptr);
    const tops_tensor* input = data.get();
    call(tops_plan_prepare, plan.get(), &input, 1, nullptr, 0);
    tops_profile* profile = nullptr;
    call.note(call.fill(Tensors(3), [&](tops_tensor** entries, int32_t outputs) {
      return tops_plan_profile(plan.get(), &input, 1, entries, outputs, &profile);
    }));
    call.note(std::to_string(tops_profile_step_count(profile)));
    tops_profile_release(profile);
    tops_plan_usage usage = {sizeof(usage), 0, 0, 0};
    call(tops_plan_get_usage, plan.get(), &usage);
    call.finish();
  });
}

}  // namespace
TEST_CASE("a network's passes survive the failure of each allocation, and so does folding its constants") {
  NEEDS_HEAP();
  const Tensor image = run("sin", {counting({1, 2, 3, 3})});
  const Tensor filters = Tensor::make(tops_tensor_constant, nullptr, counting({2, 2, 1, 1}).get());
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor scaled = ops("sin", {ops("negative", {filters})});
  const Tensor hidden = ops("relu", {ops("conv", {graph.input(image), scaled})});
  graph.output({ops("conv", {hidden, scaled}), ops("sum", {hidden})});
  fail_each_allocation([&](Shortage& call) {
    const auto stream = call.stream(1);
    const auto plan =
        call.make<tops_plan, tops_plan_release>(tops_graph_compile, graph.get(), stream.get(), nullptr);
    const tops_tensor* input = image.get();
    call.note(call.fill(Tensors(2), [&](tops_tensor** entries, int32_t count) {
      return tops_plan_run(plan.get(), &input, 1, entries, count);
    }));
    call.finish();
  });
}

}  // namespace tops::test
