// Compiling and running: memory, errors, threads and size.
#include <pthread.h>

#include <cmath>
#include <thread>

#include "graph/support.h"

namespace tops::test {

TEST_CASE("memory is used again in place, and after its last reader") {
  const Tensor data = filled({64, 1024}, 1);
  const int64_t bytes = data.count() * 4;
  const auto peak_of = [&](const char* op) {
    const Graph graph;
    Tensor x = graph.input(data);
    for (int i = 0; i < 30; ++i) x = graph.ops()(op, {x});
    const Plan plan = graph.output({x}).compile(Fusion::Off);
    CHECK(values(plan.run({data})[0])[0] == 1);
    return plan.info().peak_bytes;
  };
  CHECK(peak_of("negative") == 0);  // all in the output
  CHECK(peak_of("rotate_half") == 2 * bytes);
}

TEST_CASE("the peak counts a kernel's scratch") {
  const Graph graph;
  graph.output({graph.ops()("probe_scratch", {}, {int_attr("count", 1 << 20), int_attr("mark", 1)})});
  CHECK(graph.compile().info().peak_bytes >= 1 << 20);
}

TEST_CASE("each weight is stepped as soon as it has its gradient") {
  const Graph graph;
  const Ops ops = graph.ops();
  Tensors weights;
  Tensor x = filled({1, 256}, 1);
  for (int i = 0; i < 16; ++i)
    x = ops("matmul", {x, weights.emplace_back(graph.bind(filled({256, 256}, 0)))});
  const Tensors grads = graph.grad(ops("sum", {x}), weights);
  const Tensor rate = ops("multiply", {graph.input(filled({}, 1)), number(0.5)});
  for (size_t i = 0; i < weights.size(); ++i)
    ops.into(weights[i], "sgd", {weights[i], ops("multiply", {grads[i], number(0.5)}), rate});
  CHECK(graph.compile(Fusion::On, Stream(1)).info().peak_bytes < 4 * weights[0].count() * 4);
}

TEST_CASE("what a bound tensor holds during compiling does not change the plan") {
  const auto peak_with = [](float value) {
    const Graph graph;
    const Tensor w = graph.bind(filled({8, 8, 3, 3}, 1));
    graph.output(graph.grad(graph.ops()("conv", {filled({4, 8, 16, 16}, value), w}), {w}));
    return graph.compile().info().peak_bytes;
  };
  CHECK(peak_with(std::nanf("")) == peak_with(0));
}

TEST_CASE("an input may span more than the machine's memory") {
  float first = 0;
  const Graph graph;
  const Tensor sparse = graph.input(Tensor::wrap(&first, TOPS_FLOAT32, {64}, {int64_t{1} << 30}));
  CHECK(graph.output({graph.ops()("abs", {sparse})}).compile().info().step_count == 1);
}

TEST_CASE("what nothing depends on is dropped") {
  const Graph graph;
  const Tensor x = graph.input(counting({4}));
  graph.ops()("probe_route", {x}, {string_attr("high", "fail")});
  CHECK(graph.output({graph.ops()("abs", {x})}).compile().info().command_count == 1);
}

TEST_CASE("a long list of arguments may interleave, but not overlap what is written") {
  constexpr int64_t kColumns = 40;
  const Tensor matrix = filled({2, kColumns + 1}, 1);
  const Tensor own = matrix.slice(1, kColumns, kColumns + 1);
  Tensors columns;
  for (int64_t n = 0; n < kColumns; ++n) columns.push_back(matrix.slice(1, n, n + 1));
  const Graph graph;
  for (const Tensor& column : graph.inputs(columns)) graph.ops().into(column, "add", {column, own});
  const Plan plan = graph.compile();
  plan.run(columns);
  CHECK(values(matrix.slice(1, 0, kColumns)) == Floats(2 * kColumns, 2));
  columns[7] = columns[30];
  CHECK_REFUSED(plan.run(columns), OVERLAP, "input 7", "input 30");
  columns[7] = own;
  CHECK_REFUSED(plan.run(columns), OVERLAP, "input 7", "a dense tensor");
}

TEST_CASE("a command that no backend takes fails when it is compiled") {
  const Graph graph;
  const Tensor x = graph.ops()("abs", {graph.input(counting({4}))});
  const Attrs all_decline = {string_attr("high", "decline"), string_attr("low", "decline"),
                             string_attr("parts", "decline")};
  graph.output({graph.ops()("probe_route", {x}, all_decline)});
  CHECK_REFUSED(graph.compile(), UNSUPPORTED, "command 1, probe_route: ", "high says no");
}

TEST_CASE("an index out of range names its command, and the next run works") {
  NEEDS_DTYPE(TOPS_INT64);
  const Graph graph;
  const auto index = [](int64_t place) { return Tensor::of<int64_t>({1}, {place}); };
  const Tensor table = graph.ops()("negative", {counting({4})});
  const Plan plan = graph.output({graph.ops()("take", {table, graph.input(index(0))})}).compile();
  tops_tensor* output = nullptr;
  CHECK_ERROR(tops_plan_run(plan.get(), std::array{index(9).get()}.data(), 1, &output, 1), ARGUMENT,
              "command 1, take: ");
  CHECK(output == nullptr);
  CHECK(values(plan.run({index(2)})[0]) == Floats{-2});
}

TEST_CASE("a run checks its arguments before it writes") {
  const Graph graph;
  const Tensor state = counting({4});
  const Tensors in = graph.inputs({counting({2, 2}), counting({4})});
  graph.ops().into(in[1], "add", {in[1], state});
  const Plan plan = graph.output({graph.ops()("abs", {in[0]})}).compile();
  const Tensor x = counting({2, 2});
  const Tensor y = counting({4});
  const tops_wrap_options read_only = {sizeof(read_only), 1, nullptr, 0, nullptr, nullptr};
  CHECK_REFUSED(plan.run({x}), SLOTS, "the plan has 2 inputs and 1 outputs, but is given 1 and 1");
  CHECK_REFUSED(plan.run({{}, y}), SLOTS, "input 0 is null");
  CHECK_REFUSED(plan.run({in[0], y}), SLOTS, "input 0 is shape-only");
  CHECK_REFUSED(plan.run({y, y}), SHAPE, "input 0 has shape [4] but must have [2, 2]");
  CHECK_REFUSED(plan.run({x.permute({1, 0}), y}), SHAPE, "input 0 has strides [1, 2] but must have [2, 1]");
  CHECK_REFUSED(plan.run({Tensor::create(TOPS_INT32, {2, 2}), y}), TYPE,
                "input 0 is int32 but must be float32");
  CHECK_REFUSED(plan.run({x, y}, {x.flip(0)}), SHAPE, "output 0 has strides");
  CHECK_REFUSED(plan.run({x, Tensor::wrap(y.data<float>(), TOPS_FLOAT32, {4}, {}, &read_only)}), ARGUMENT,
                "input 1 is read-only");
  CHECK_REFUSED(plan.run({y.reshape({2, 2}), y}), OVERLAP, "writes input 1, which overlaps input 0");
  CHECK_REFUSED(plan.run({x, state}), OVERLAP, "writes input 1, which overlaps a dense tensor");
  CHECK_REFUSED(plan.run({x, y}, {x}), OVERLAP, "writes output 0, which overlaps input 0");
  CHECK(values(y) == Floats{0, 1, 2, 3});
  plan.run({state.reshape({2, 2}), y});
  CHECK(values(y) == Floats{0, 2, 4, 6});
}

TEST_CASE("the drawing shows each command, and which are fused") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = ops("matmul", {graph.input(counting({2, 3})), counting({3, 4})});
  // A view keeps the chain from becoming the product's epilogue.
  const Plan plan = graph.output({ops("relu", {ops("add", {graph.detach(x), number(1)})})}).compile();
  CHECK(plan.dot() ==
        "digraph plan {\n  label=\"2 steps in " + std::to_string(plan.info().peak_bytes) + R"( bytes";
  node [shape=box];
  n2 [label="0: matmul"];
  subgraph cluster_3 {
    label="fused";
    n4 [label="1: add"];
    n5 [label="2: relu"];
  }
  n1 [label="input 0", shape=ellipse];
  n3 [label="tensor", shape=ellipse];
  n6 [label="output 0", shape=ellipse];
  n1 -> n2 [label="float32 [2, 3]"];
  n3 -> n2 [label="float32 [3, 4]"];
  n2 -> n4 [label="float32 [2, 4]"];
  n4 -> n5 [label="float32 [2, 4]"];
  n5 -> n6 [label="float32 [2, 4]"];
}
)");
}

TEST_CASE("threads may share a graph and a plan") {
  constexpr int kThreads = 4;
  const Graph graph;
  const Tensor x = graph.input(counting({300}));
  const auto twice = [&] { return graph.ops()("rotate_half", {graph.ops()("rotate_half", {x})}); };
  const Plan shared = graph.output({twice()}).compile();
  std::array<int, kThreads> right = {};
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int id = 0; id < kThreads; ++id) {
    threads.emplace_back([&, id] {
      const Tensor own = counting({300}, static_cast<float>(id));
      for (int round = 0; round < 200; ++round) {
        twice();
        right[id] +=
            values((round % 50 == 0 ? graph.compile().run({own}) : shared.run({own}))[0]) == values(own);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == std::array{200, 200, 200, 200});
}

// On a stack that a recursion of that depth would overflow many times over.
TEST_CASE("a chain of 100,000 commands is differentiated, compiled, run, drawn and released") {
  struct Outcome {
    Tensors found;
    int64_t commands = 0;
    std::string error;
  } outcome;
  const auto work = [](void* context) -> void* {
    Outcome& result = *static_cast<Outcome*>(context);
    result.error = message_of([&] {
      const Graph graph;
      const Tensor x = graph.input(floats({1, 2}));
      const Command add("add");
      const Command swap("rotate_half");
      Tensor y = x;
      for (int i = 0; i < 100'000; ++i)
        y = (i % 4 == 3 ? graph.ops().all(swap, {y.flip(0)}) : graph.ops().all(add, {y, x}))[0];
      const Plan plan = graph.output({y}).output(graph.grad(y, {x})).compile();
      result.found = plan.run({floats({1, 2})});
      result.commands = plan.info().command_count;
      plan.dot();
    });
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 512 << 10);
  REQUIRE(pthread_create(&thread, &attributes, work, &outcome) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  REQUIRE(outcome.error == "the call succeeded");
  CHECK(outcome.commands > 100'000);
  CHECK(values(outcome.found[0]) == Floats{75'001, 150'002});
  CHECK(values(outcome.found[1]) == Floats{75'001, 75'001});
}

}  // namespace tops::test
