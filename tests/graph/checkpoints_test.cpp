// Results that a backward pass computes again.
#include <tensorops/communicator.h>

#include "graph/programs.h"
#include "graph/varying.h"

namespace tops::test {
namespace {

using Bracket = std::function<Tensor(const std::function<Tensor()>&)>;

// Records a function twice, without its checkpoints and with them.
std::array<Plan, 2> both_plans(const std::function<void(const Graph&, const Bracket&)>& record) {
  const Graph plain;
  record(plain, [](const auto& body) { return body(); });
  const Graph thrifty;
  record(thrifty, [&](const auto& body) { return thrifty.checkpoint(body); });
  return {plain.compile(), thrifty.compile()};
}

void check_same_results(const std::array<Plan, 2>& plans, const Tensors& inputs) {
  check_same_bits(plans[1].run(inputs), plans[0].run(inputs));
}

}  // namespace

TEST_CASE("checkpoints lower the peak of a deep chain, and change no bit at any size") {
  const Tensor weight = run("multiply", {random_tensor(TOPS_FLOAT32, {16, 16}, 1), number(0.2)});
  const auto plans = both_plans([&](const Graph& graph, const Bracket& bracket) {
    const Ops ops = graph.ops();
    const Tensor input = varying_input(graph, {4096, 16}, {"rows"});
    const Tensor w = graph.bind(weight);
    Tensor x = input;
    for (int block = 0; block < 8; ++block) {
      x = bracket([&] {
        for (int layer = 0; layer < 8; ++layer) x = ops("add", {x, ops("gelu", {ops("matmul", {x, w})})});
        return x;
      });
    }
    graph.output(graph.grad(ops("mean", {ops("square", {x})}), {input, w}));
  });
  CHECK(4 * plans[1].info().peak_bytes < plans[0].info().peak_bytes);
  CHECK(2 * plans[1].info().command_count < 3 * plans[0].info().command_count);
  for (const int64_t rows : {1, 37, 0})
    check_same_results(plans, {random_tensor(TOPS_FLOAT32, {rows, 16}, 2)});
}

TEST_CASE("a checkpoint draws the same random numbers again") {
  const auto plans = both_plans([](const Graph& graph, const Bracket& bracket) {
    const Ops ops = graph.ops();
    const Tensor x = graph.input(counting({64}));
    check(tops_graph_set_seed(graph.get(), graph.scalar(Tensor::scalar_int(0)).get(), nullptr));
    const Tensor y = bracket([&] { return ops("sin", {ops("dropout", {x}, {int_attr("seed", 0)})}); });
    check(tops_graph_set_seed(graph.get(), nullptr, nullptr));
    graph.output({y, graph.grad(y, {x})[0]});
  });
  CHECK(mentions(plans[1].dot(), ": dropout\"") == 2);
  for (const int64_t seed : {1, 2}) check_same_results(plans, {counting({64}), Tensor::scalar_int(seed)});
}

TEST_CASE("a checkpoint repeats no write, collective or dynamic op, and nothing whose operand has changed") {
  NEEDS_DTYPE(TOPS_INT64);
  const auto plans = both_plans([](const Graph& graph, const Bracket& bracket) {
    const Ops ops = graph.ops();
    const Tensor x = graph.input(counting({3}));
    const Tensor state = graph.input(counting({3}));
    const Tensor y = bracket([&] {
      const Tensor shifted = ops("add", {x, state});
      ops.into(state, "add", {state, number(1)});
      const Tensor shared =
          ops("all_reduce", {ops("sin", {shifted})}, {int_attr("communicator", TOPS_ALONE)});
      const Tensor places = ops("nonzero", {ops("greater", {shared, number(0)})}).reshape({-1});
      return ops("cos", {ops("take", {ops("square", {shared}), places})});
    });
    graph.output({y, graph.grad(y, {x})[0], state});
  });
  for (const char* op : {": all_reduce\"", ": nonzero\""}) CHECK(mentions(plans[1].dot(), op) == 1);
  CHECK(mentions(plans[1].dot(), ": take\"") == 2);
  check_same_bits(plans[1].run({counting({3}), counting({3})}), plans[0].run({counting({3}), counting({3})}));
}

TEST_CASE("gradients can be taken inside a checkpoint, and twice through one") {
  const auto plans = both_plans([](const Graph& graph, const Bracket& bracket) {
    const Ops ops = graph.ops();
    const Tensor x = graph.input(counting({4}));
    Tensor inner;
    const Tensor y = bracket([&] {
      inner = bracket([&] { return ops("sin", {ops("square", {x})}); });
      const Tensor slope = graph.grad(ops("cube", {inner.slice(0, 1, 3)}), {x})[0];
      return ops("cos", {ops("multiply", {slope, inner})});
    });
    const Tensors first = graph.grad(y, {x, inner});
    graph.output(first).output(graph.grad(ops("square", {first[0]}), {x, inner}));
  });
  CHECK(plans[1].info().command_count > plans[0].info().command_count);
  check_same_results(plans, {random_tensor(TOPS_FLOAT32, {4}, 1)});
}

TEST_CASE("a checkpoint in a part that has run needs only its inputs, and uses the results that were kept") {
  const Tensor data = floats({3});
  for (const bool keeps_square : {false, true}) {
    const Graph graph;
    const Ops ops = graph.ops();
    const Tensor x = graph.input(data);
    Tensor square;
    const Tensor y = graph.checkpoint([&] { return ops("cube", {square = ops("square", {x})}); });
    Tensors inputs = graph.output(keeps_square ? Tensors{y, square} : Tensors{y}).compile().run({data});
    check(tops_graph_advance(graph.get()));
    const Plan plan = graph.output(graph.grad(y, {x})).compile();
    inputs.insert(inputs.begin(), data);
    CHECK(values(plan.run(inputs)[0]) == Floats{6 * 243});
    CHECK(mentions(plan.dot(), ": square\"") == (keeps_square ? 0 : 1));
  }
}

TEST_CASE("a checkpoint must have begun before it ends, and one that is open has no effect") {
  const Graph graph;
  CHECK_ERROR(tops_graph_end_checkpoint(graph.get()), ARGUMENT, "no checkpoint is open");
  CHECK_ERROR(tops_graph_begin_checkpoint(nullptr), ARGUMENT, "graph is null");
  CHECK_ERROR(tops_graph_end_checkpoint(nullptr), ARGUMENT, "graph is null");
  const Tensor x = graph.checkpoint([&] { return graph.input(floats({1})); });
  check(tops_graph_begin_checkpoint(graph.get()));
  const Tensor y = graph.ops()("cube", {graph.ops()("square", {x})});
  const Plan plan = graph.output({y, graph.grad(y, {x})[0]}).compile();
  CHECK(values(plan.run({floats({1})})[1]) == Floats{6});
  CHECK(mentions(plan.dot(), ": square\"") == 1);
}

}  // namespace tops::test
