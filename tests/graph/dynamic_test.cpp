// Ops whose sizes depend on the data, and copies between devices.
#include "graph/programs.h"
#include "graph/varying.h"

namespace tops::test {
namespace {

Tensor positives(const Ops& ops, const Tensor& x) {
  return ops("take", {x, ops("nonzero", {ops("greater", {x, number(0)})}).reshape({-1})});
}

}  // namespace

TEST_CASE("the steps after a dynamic op are bound to the size that it finds") {
  NEEDS_DTYPE(TOPS_INT64);
  // Values from each segment are read in the later ones, and a chain spans two.
  const auto program = [](const Ops& ops, const Tensor& x) {
    const Tensor total = ops("sum", {ops("sin", {x})});
    const Tensor early = ops("exp", {x});
    const Tensor kept = positives(ops, x);
    const Tensor shifted = ops("subtract", {ops("square", {kept}), number(1)});
    const Tensor again = ops("multiply", {positives(ops, shifted), total});
    return Tensors{again, ops("negative", {early}), ops("add", {shifted, ops("sum", {again})})};
  };
  const Graph graph;
  const Plan plan = graph.output(program(graph.ops(), varying_input(graph, {4}, {"n"}))).compile();
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Tensor x = random_tensor(TOPS_FLOAT32, {static_cast<int64_t>(seed % 8 * seed)}, seed);
    const Tensors expected = program(Ops(), x);
    const Tensors found = plan.run({x});
    for (size_t i = 0; i < found.size(); ++i) CHECK((bits_of(found[i]) == bits_of(expected[i])));
  }
}

TEST_CASE("a dynamic op's result is an output, new or given") {
  NEEDS_DTYPE(TOPS_INT64);
  const Graph graph;
  const Plan plan = graph.output({graph.ops()("nonzero", {graph.input(counting({4}))})}).compile();
  CHECK(plan.run({floats({0, 5, 0, 7})})[0].values<int64_t>() == Shape{1, 3});
  const Tensor given = Tensor::create(TOPS_INT64, {1, 3});
  plan.run({counting({4})}, {given});
  CHECK(given.values<int64_t>() == Shape{1, 2, 3});
  CHECK_REFUSED(plan.run({filled({4}, 1)}, {given}), SHAPE, "output 0 has shape [1, 3] but must have [1, 4]");
}

TEST_CASE("an extent that depends on the data has an example, a name and a gradient") {
  NEEDS_DTYPE(TOPS_INT64);
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = graph.input(counting({5}));
  check(tops_graph_set_example_extent(graph.get(), 2));
  const Tensor kept = named(graph, positives(ops, x), {"hits"});
  const Tensor pairs = kept.reshape({-1, 2});
  const Tensor mean = ops("divide", {ops("sum", {pairs}), Tensor::scalar_int(size_of(graph, "hits"))});
  const Plan plan = graph.output({mean}).output(graph.grad(mean, {x})).compile();
  const Tensors found = plan.run({floats({1, 2, -1, 4, 5})});
  CHECK(values(found[0]) == Floats{3});
  CHECK(values(found[1]) == Floats{0.25, 0.25, 0, 0.25, 0.25});
  CHECK_REFUSED(plan.run({floats({1, 2, 3, 0, 0})}), SHAPE, "cannot reshape", "'hits' is 3");
  CHECK(values(plan.run({floats({1, 2, 0, 0, 0})})[0]) == Floats{1.5});
}

TEST_CASE("radius_search is recorded") {
  NEEDS_DTYPE(TOPS_INT64);
  const Command search("radius_search", {float_attr("radius", 2)});
  const Tensor base = random_tensor(TOPS_FLOAT32, {30, 3}, 1);
  const Graph graph;
  const Plan plan =
      graph.output(graph.ops().all(search, {varying_input(graph, {1, 3}, {"queries"}), base})).compile();
  for (const int64_t queries : {0, 7, 2}) {
    const Tensor x = random_tensor(TOPS_FLOAT32, {queries, 3}, 2);
    const Tensors expected = Ops().all(search, {x, base});
    const Tensors found = plan.run({x});
    CHECK((queries == 0) == (found[0].count() == 0));
    for (size_t i = 0; i < found.size(); ++i) CHECK((bits_of(found[i]) == bits_of(expected[i])));
  }
}

TEST_CASE("a write whose size is a dynamic op's is not hoisted above it") {
  NEEDS_DTYPE(TOPS_INT64);
  const Graph graph;
  const Tensor marks = filled({4}, 0);
  named(graph, graph.ops()("nonzero", {graph.input(counting({4}))}), {nullptr, "hits"});
  graph.ops().into(graph.bind(marks).slice(0, 0, size_of(graph, "hits")), "cast", {number(1)});
  graph.compile().run({counting({4})});
  CHECK(values(marks) == Floats{1, 1, 1, 0});
}

TEST_CASE("a size that depends on the data passes tops_graph_advance with its op's result") {
  NEEDS_DTYPE(TOPS_INT64);
  const Graph graph;
  const Tensor x = graph.input(counting({4}));
  const Tensor places = named(graph, graph.ops()("nonzero", {x}), {nullptr, "hits"});
  const Tensor total = graph.ops()("sum", {x});
  CHECK_ERROR(tops_graph_advance(graph.output({total}).get()), ARGUMENT, "command 0, nonzero: ", "outputs");
  const Tensor data = floats({2, 0, 2, 2});
  const Tensors first = graph.output({places}).compile().run({data});
  check(tops_graph_advance(graph.get()));
  graph.output({graph.ops()("divide", {total, Tensor::scalar_int(size_of(graph, "hits"))})});
  CHECK(values(graph.compile().run({data, first[0], first[1]})[0]) == Floats{2});
}

TEST_CASE("inputs that disagree are refused before a write, even if named after a dynamic op") {
  NEEDS_DTYPE(TOPS_INT64);
  const Graph graph;
  const Tensor count = filled({1}, 0);
  graph.ops().into(count, "add", {count, number(1)});
  graph.ops()("nonzero", {varying_input(graph, {2}, {"n"})});
  varying_input(graph, {2}, {"n"});
  CHECK_REFUSED(graph.compile().run({counting({4}), counting({5})}), SHAPE, "axis 'n' is 4");
  CHECK(values(count) == Floats{0});
}

TEST_CASE("a run that has written goes on through a dynamic op when it is cancelled") {
  NEEDS_DTYPE(TOPS_INT64);
  Stream stream;
  tops_stream_options options = {};
  options.size = sizeof options;
  options.threads = 2;
  options.pool_context = &stream;
  options.pool = [](void* own, int32_t count, void (*task)(void*, int32_t), void* context) {
    tops_stream_cancel(static_cast<Stream*>(own)->get());
    for (int32_t i = 0; i < count; ++i) task(context, i);
  };
  stream = Stream(options);
  const Tensor first = filled({1 << 18}, 0);  // enough for the pool
  const Tensor second = filled({1}, 0);
  const Graph graph;
  graph.ops().into(first, "add", {first, number(1)});
  graph.output({graph.ops()("nonzero", {first.slice(0, 0, 2)})});
  graph.ops().into(second, "add", {second, number(1)});
  graph.compile(Fusion::On, stream).run({}, {Tensor::create(TOPS_INT64, {1, 2})});
  CHECK(values(second) == Floats{1});
  CHECK_REFUSED(Command("abs").forward({second}, {}, stream), CANCELLED, "cancelled");
}

TEST_CASE("a graph copies from and to another device") {
  const tops_device* mock = nullptr;
  check(tops_device_find("mock", &mock));
  const Stream stream(0, mock);
  const Tensor from = counting({3});
  const Tensor to = filled({3}, 0);
  const Graph graph(mock);
  const Tensor x = graph.ops()("copy", {from});
  graph.ops().into(to, "copy", {graph.ops()("add", {x, x})});
  const Plan plan = graph.compile(Fusion::On, stream);
  from.data<float>()[0] = 7;
  plan.run();
  check(tops_stream_wait(stream.get()));
  CHECK(values(to) == Floats{14, 2, 4});
}

}  // namespace tops::test
