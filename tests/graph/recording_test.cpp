// Symbols, and the calls that a graph takes and refuses.
#include "graph/support.h"

namespace tops::test {

TEST_CASE("a recorded command does not run, and its symbol has a shape, strides and views") {
  const Graph graph;
  const Tensor target = filled({2}, 7);
  const Tensor x = graph.input(Tensor::shape_only(TOPS_FLOAT32, {2, 3}));
  const Tensor y = graph.ops()("negative", {x}).permute({1, 0});
  graph.ops().into(target, "copy", {y.slice(0, 2, 3).reshape({2})});
  CHECK(tops_tensor_kind(y.get()) == TOPS_KIND_SHAPE);
  CHECK(tops_tensor_graph(y.get()) == graph.get());
  CHECK(tops_tensor_graph(target.get()) == nullptr);
  CHECK(y.strides() == Shape{1, 3});
  CHECK_REFUSED(y.reshape({6}), SHAPE, "would need a copy");
  const Plan plan = graph.compile();
  CHECK(values(target) == Floats{7, 7});
  plan.run({counting({2, 3}, 1)});
  CHECK(values(target) == Floats{-3, -6});
}

TEST_CASE("a refused command has the eager message, and leaves no trace") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensors data = {counting({2, 3}), counting({4})};
  const Tensors in = graph.inputs(data);
  CHECK(message_of([&] { ops("add", in); }) == message_of([&] { run("add", data); }));
  CHECK_REFUSED(ops.into(in[1], "add", {in[1], in[1].flip(0)}), OVERLAP,
                "add: output 'out' overlaps input 'y'");
  CHECK_REFUSED(ops("abs", {Tensor::shape_only(TOPS_FLOAT32, {1})}), SLOTS, "abs: input 'x' is shape-only");
  CHECK_REFUSED(ops("abs", {Graph().input(data[0])}), ARGUMENT, "abs: input 'x' is another graph's symbol");
  CHECK_REFUSED(run("abs", {in[0]}), SLOTS, "a symbol needs its graph's stream");
  CHECK_REFUSED(ops.backward(Command("abs"), {in[1]}, {Graph().input(data[1])}, {}, 1), ARGUMENT,
                "abs backward: input 'x' is another");
  const Tensor made = ops("abs", {in[1]});
  CHECK_REFUSED(ops.into(made, "abs", {made.flip(0)}), OVERLAP, "abs: output 'out' overlaps");
  const Plan plan = graph.output({made}).compile();
  CHECK(plan.info().command_count == 1);
  CHECK(plan.dot().find("\"0: abs\"") != std::string::npos);
}

TEST_CASE("the functions of a graph refuse what is not theirs") {
  const Graph graph;
  tops_stream* recorder = tops_graph_stream(graph.get());
  tops_plan* plan = nullptr;
  tops_event* event = nullptr;
  CHECK_REFUSED(graph.input(number(1)), ARGUMENT, "like is a scalar");
  CHECK_REFUSED(graph.bind(graph.input(counting({1}))), ARGUMENT, "only a dense tensor");
  CHECK_REFUSED(graph.output({number(1)}), ARGUMENT, "the output is a scalar");
  CHECK_REFUSED(graph.output({Tensor()}), ARGUMENT, "tensor is null");
  CHECK_ERROR(tops_stream_wait(recorder), ARGUMENT, "only records");
  CHECK_ERROR(tops_event_record(recorder, &event), ARGUMENT, "only records");
  CHECK_ERROR(tops_graph_compile(graph.get(), recorder, nullptr, &plan), ARGUMENT, "only records");
  CHECK_ERROR(tops_graph_compile(nullptr, nullptr, nullptr, &plan), ARGUMENT, "graph is null");
  CHECK_ERROR(tops_plan_run(nullptr, nullptr, 0, nullptr, 0), ARGUMENT, "plan is null");
  CHECK(tops_graph_stream(nullptr) == nullptr);
  CHECK(tops_plan_describe(nullptr) == nullptr);
  tops_stream_release(recorder);
  CHECK(graph.compile().run({counting({1})}).empty());
}

TEST_CASE("a graph keeps to its device, and runs on one that has only a plugin's kernels") {
  const tops_device* mock = nullptr;
  check(tops_device_find("mock", &mock));
  const Stream stream(0, mock);
  const Graph graph(mock);
  const Tensor x = graph.input(counting({3}));
  CHECK(tops_tensor_device(x.get()) == mock);
  CHECK_REFUSED(graph.ops()("cast", {counting({3})}), DEVICE,
                "cast: input 'x' is on cpu but the graph is on mock");
  graph.output({graph.ops()("add", {graph.ops()("add", {x, x}), x.flip(0)})});
  CHECK_REFUSED(graph.compile(), DEVICE, "the stream is on cpu");
  const Plan plan = graph.compile(Fusion::On, stream);
  CHECK_REFUSED(plan.run({counting({3})}), DEVICE, "input 0 is on cpu");
  const Command copy("copy");
  const Tensor there =
      plan.run(copy.forward({counting({3})}, {Tensor::create(TOPS_FLOAT32, {3}, mock)}, stream))[0];
  const Tensor back = copy.forward({there}, {filled({3}, 0)}, stream)[0];
  stream.wait();
  CHECK(values(back) == Floats{2, 3, 4});
}

TEST_CASE("a backward command can be recorded by hand, and can accumulate") {
  const Graph graph;
  const Tensor total = floats({10, 20});
  const Tensors data = {floats({1, 2}), floats({3, 4})};
  const Tensors in = graph.inputs(data);
  const Tensors grads = graph.ops().backward(Command("multiply"), {in[0]}, in, {}, 2, {total}, 3);
  const Plan plan = graph.output({grads[1]}).compile();
  CHECK(values(plan.run(data)[0]) == Floats{1, 4});
  CHECK(values(plan.run(data)[0]) == Floats{1, 4});
  CHECK(values(total) == Floats{16, 36});
}

TEST_CASE("anything can be an output, as it was when it was marked") {
  const Graph graph;
  const Tensor state = floats({5, 6});
  const Tensor x = graph.input(counting({2, 2}));
  const Tensor y = graph.ops()("negative", {x});
  graph.output({x, state, y.reshape({4}), y, y.permute({1, 0}), y.slice(0, 1, 2)});
  graph.ops().into(state, "add", {state, state});
  const Tensors found = graph.output({state}).compile().run({counting({2, 2}, 1)});
  const std::vector<Floats> expected = {{1, 2, 3, 4},     {5, 6},   {-1, -2, -3, -4}, {-1, -2, -3, -4},
                                        {-1, -3, -2, -4}, {-3, -4}, {10, 12}};
  for (size_t i = 0; i < expected.size(); ++i) CHECK(values(found[i]) == expected[i]);
}

TEST_CASE("a graph lives as long as its symbols, and a plan needs neither it nor its stream's handle") {
  int releases = 0;
  float weight = 3;
  const tops_wrap_options options = {
      sizeof(options), 1, nullptr, 0, [](void* count) { ++*static_cast<int*>(count); }, &releases};
  Tensor symbol = Graph().bind(Tensor::wrap(&weight, TOPS_FLOAT32, {}, {}, &options));
  tops_graph* graph = tops_tensor_graph(symbol.get());
  CHECK_REFUSED(Ops(tops_graph_stream(graph)).into(symbol, "abs", {symbol}), ARGUMENT, "read-only");
  check(tops_graph_output(graph, Ops(tops_graph_stream(graph))("square", {symbol}).get()));
  {
    tops_plan* handle = nullptr;
    check(tops_graph_compile(graph, Stream(2).get(), nullptr, &handle));
    const Plan plan(handle);
    symbol = Tensor();
    weight = 4;
    CHECK(values(plan.run()[0]) == Floats{16});
    CHECK(releases == 0);
  }
  CHECK(releases == 1);
}

}  // namespace tops::test
