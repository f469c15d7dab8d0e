// Scalars and seeds that each run is given.
#include <catch2/generators/catch_generators.hpp>

#include "graph/support.h"

namespace tops::test {
namespace {

Tensor integer(int64_t value) { return Tensor::scalar_int(value); }

}  // namespace

TEST_CASE("a run's scalar promotes as a scalar does, fused or not", "[bits]") {
  const tops_dtype dtype =
      GENERATE(as<tops_dtype>(), TOPS_FLOAT32, TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_FLOAT64, TOPS_INT64);
  const Fusion fusion = GENERATE(Fusion::On, Fusion::Off);
  NEEDS_DTYPE(dtype);
  const Tensor data = Ops()("cast", {counting({5})}, {dtype_attr("dtype", dtype)});
  const auto chain = [](const Ops& ops, const Tensor& x, const Tensor& a, const Tensor& b) {
    return ops("multiply", {ops("add", {ops("abs", {x}), b}), a});
  };
  const Graph graph;
  const Tensors inputs = {graph.input(data), graph.scalar(number(1)), graph.scalar(integer(1))};
  const Plan plan = graph.output({chain(graph.ops(), inputs[0], inputs[1], inputs[2])}).compile(fusion);
  CHECK(plan.info().step_count == (fusion == Fusion::On ? 1 : 3));
  for (const auto& [a, b] : {std::pair(0.1, 3), {-2.5, 3}, {1.0, 1}, {1e-3, -7}}) {
    CHECK(bits_of(plan.run({data, number(a), integer(b)})[0]) ==
          bits_of(chain(Ops(), data, number(a), integer(b))));
  }
}

TEST_CASE("each run checks its scalars' values") {
  NEEDS_DTYPE(TOPS_UINT8);
  const Fusion fusion = GENERATE(Fusion::On, Fusion::Off);
  const Tensor data = Tensor::of<uint8_t>({2}, {44, 1});
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor sum = ops("add", {data, graph.scalar(integer(0))});
  const Plan plan = graph.output({ops("equal", {sum, graph.scalar(integer(0))})}).compile(fusion);
  const auto matches = [&](int64_t added, int64_t compared) {
    const Tensor found = plan.run({integer(added), integer(compared)})[0];
    return values(Ops()("cast", {found}, {dtype_attr("dtype", TOPS_FLOAT32)}));
  };
  CHECK(matches(0, 44) == Floats{1, 0});
  CHECK(matches(0, 300) == Floats{0, 0});  // 300 is 44 in uint8
  for (int i = 0; i < 2; ++i)
    CHECK_REFUSED(matches(300, 3), ARGUMENT, "command 0, add", "300", "does not fit uint8");
  CHECK(matches(2, 3) == Floats{0, 1});
}

TEST_CASE("a scalar that decides a shape must keep it") {
  const Graph graph;
  const Tensors ends = {graph.scalar(number(0)), graph.scalar(number(2))};
  const Plan plan = graph.output({graph.ops()("arange", ends)}).compile();
  CHECK(values(plan.run({number(5), number(7)})[0]) == Floats{5, 6});
  CHECK_REFUSED(plan.run({number(5), number(8)}), SHAPE, "command 0, arange");
}

TEST_CASE("a gradient reads the run's scalars, and may start from one") {
  const Graph graph;
  const Tensor x = graph.bind(floats({1, 2}));
  const Tensor y = graph.ops()("multiply", {graph.ops()("square", {x}), graph.scalar(number(0))});
  const Plan plan = graph.output(graph.grad(y, {x}, graph.scalar(number(0)))).compile();
  CHECK(values(plan.run({number(3), number(10)})[0]) == Floats{60, 120});
}

TEST_CASE("two plans of a graph have their own scalars") {
  const Tensor like = number(2);
  const Graph graph;
  const Tensor given = graph.ops()("multiply", {floats({1}), graph.scalar(like)});
  graph.output({given, graph.ops()("multiply", {floats({1}), like})});
  CHECK(values(graph.compile().run({number(5)})[1]) == Floats{2});
  CHECK(*static_cast<const double*>(tops_tensor_data(like.get())) == 2);
}

TEST_CASE("a run's seed and offset reach a random op and its gradient") {
  const Tensor data = filled({64}, 1);
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = graph.bind(data);
  const Tensors seed = {graph.scalar(integer(0)), graph.scalar(integer(0))};
  check(tops_graph_set_seed(graph.get(), seed[0].get(), seed[1].get()));
  const Tensor dropped = ops("dropout", {x}, {int_attr("seed", 0)});
  check(tops_graph_set_seed(graph.get(), nullptr, nullptr));
  const Tensor fixed = ops("dropout", {x}, {int_attr("seed", 9)});
  const Plan plan = graph.output({dropped, graph.grad(dropped, {x})[0], fixed}).compile();
  const auto eager = [&](int64_t value, int64_t offset) {
    return values(Ops()("dropout", {data}, {int_attr("seed", value), int_attr("offset", offset)}));
  };
  for (const auto& [value, offset] : {std::pair(1, 0), {2, 0}, {2, 5}}) {
    const Tensors results = plan.run({integer(value), integer(offset)});
    CHECK(values(results[0]) == eager(value, offset));
    CHECK(values(results[1]) == eager(value, offset));
    CHECK(values(results[2]) == eager(9, 0));
  }
}

TEST_CASE("a scalar input is no tensor") {
  const Graph graph;
  const Tensor real = graph.scalar(number(1));
  tops_tensor* view = nullptr;
  CHECK_REFUSED(graph.scalar(floats({1})), ARGUMENT, "like must be a scalar");
  CHECK_REFUSED(graph.output({real}), ARGUMENT, "the output is a scalar");
  CHECK_REFUSED(graph.grad(graph.input(floats({1})), {real}), ARGUMENT, "by[0] is a scalar");
  CHECK_ERROR(tops_tensor_reshape(real.get(), 0, nullptr, &view), ARGUMENT, "is a scalar");
  CHECK_ERROR(tops_graph_set_seed(graph.get(), real.get(), nullptr), TYPE, "seed is float64");
  CHECK_ERROR(tops_graph_set_seed(graph.get(), nullptr, integer(1).get()), ARGUMENT,
              "offset must be a symbol");
  const Plan plan = graph.compile();
  CHECK_REFUSED(plan.run({filled({}, 1), floats({1})}), SLOTS, "input 0", "must be a scalar");
  CHECK_REFUSED(plan.run({integer(1), floats({1})}), TYPE, "input 0 is int64");
  CHECK_REFUSED(plan.run({number(1), number(1)}), SLOTS, "input 1 is a scalar");
}

}  // namespace tops::test
