// What differentiation records, keeps and refuses.
#include "graph/programs.h"

namespace tops::test {

TEST_CASE("gradients add up over every use, and are zero where there is none") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensors data = {floats({1, 2, 3}), floats({4, 5})};
  const Tensors in = graph.inputs(data);
  const Tensor square = ops("multiply", {in[0], in[0]});
  const Tensor y = ops("add", {ops("multiply", {square, in[0]}), ops("floor", {in[0]})});
  graph.output(graph.grad(y, {in[0], in[1], square, y, in[0]}, floats({1, 10, 100})));
  const Tensors grads = graph.compile().run(data);
  CHECK(values(grads[0]) == Floats{3, 120, 2700});
  CHECK(values(grads[1]) == Floats{0, 0});
  CHECK(values(grads[2]) == Floats{1, 20, 300});
  CHECK(values(grads[3]) == Floats{1, 10, 100});
  CHECK(values(grads[4]) == values(grads[0]));
}

TEST_CASE("a gradient has its input's type") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Graph graph;
  const Tensors data = {floats({1, 2}), Tensor::of<double>({2}, {3, 4})};
  const Tensors in = graph.inputs(data);
  const Tensor y = graph.ops()("subtract", {graph.ops()("multiply", in), in[0]});
  const Tensors grads = graph.output(graph.grad(y, in, floats({1, 2}))).compile().run(data);
  CHECK(values(grads[0]) == Floats{2, 6});
  CHECK(grads[1].values<double>() == std::vector<double>{1, 4});
}

TEST_CASE("frozen weights cost no command and keep no activation") {
  constexpr int64_t kSide = 256;
  constexpr int64_t kActivation = kSide * kSide * sizeof(float);
  const auto plan_for = [](bool trains_all) {
    const Graph graph;
    Tensor x = graph.input(filled({kSide, kSide}, 1));
    Tensors weights;
    for (int i = 0; i < 20; ++i)
      x = graph.ops()("matmul", {x, weights.emplace_back(graph.bind(filled({kSide, kSide}, 0)))});
    return graph.output(graph.grad(x, trains_all ? weights : Tensors{weights[10]})).compile();
  };
  const Plan all = plan_for(true);
  const Plan one = plan_for(false);
  CHECK(mentions(all.dot(), "matmul backward") == 20);
  CHECK(mentions(one.dot(), "matmul backward") == 10);
  CHECK(mentions(one.dot(), ": matmul\"") == 10);  // nothing needs the later ones' results
  CHECK(one.info().peak_bytes < all.info().peak_bytes - 14 * kActivation);
}

TEST_CASE("a transposed weight's gradient needs no copy, and its step runs as soon as that is ready") {
  const Graph graph;
  const Ops ops = graph.ops();
  Tensor x = graph.input(filled({1, 256}, 1));
  Tensors data;
  Tensors weights;
  for (int i = 0; i < 8; ++i) {
    weights.push_back(graph.bind(data.emplace_back(filled({256, 256}, 1.F / 256))));
    x = ops("matmul", {x, weights.back().permute({1, 0})});
  }
  const Tensors grads = graph.grad(x, weights);
  for (int i = 0; i < 8; ++i) {
    CHECK(tops_tensor_is_contiguous(grads[i].get()) == 1);
    ops.into(weights[i], "sgd", {weights[i], grads[i], number(0.5)});
  }
  const Plan plan = graph.compile();
  CHECK(mentions(plan.dot(), "copy") == 0);
  CHECK(plan.info().peak_bytes < 4 * data[0].count() * 4);
  plan.run({filled({1, 256}, 1)});
  for (const Tensor& weight : data) CHECK((values(weight) == values(filled({256, 256}, 1.F / 256 - 0.5F))));
}

TEST_CASE("the gradients of many slices are added in one tensor") {
  const Graph graph;
  const Tensor x = graph.input(counting({50, 2}));
  Tensor total = x.slice(0, 0, 1);
  for (int64_t row = 0; row < 49; ++row) total = graph.ops()("add", {total, x.slice(0, row, row + 1)});
  const Plan plan = graph.output(graph.grad(total, {x})).compile();
  Floats expected(100, 1);
  expected[0] = expected[1] = 2;
  expected[98] = expected[99] = 0;
  CHECK(values(plan.run({counting({50, 2})})[0]) == expected);
  CHECK(plan.info().command_count == 52);
}

TEST_CASE("a plugin's ops take part") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor data = floats({-2, 0.25, 3});
  const Tensor x = graph.input(data);
  const Tensor y = ops("square", {ops("softshrink", {ops("negative", {x})})});
  const Tensors found = graph.output({y}).output(graph.grad(y, {x})).compile().run({data});
  CHECK(values(found[0]) == Floats{2.25, 0, 6.25});
  CHECK(values(found[1]) == Floats{-3, 0, 5});
}

TEST_CASE("no gradient passes a dense tensor, an integer or a detached symbol") {
  NEEDS_DTYPE(TOPS_INT64);
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor data = floats({2, 3});
  const Tensor x = graph.bind(data);
  const Tensor whole = ops("cast", {x}, {dtype_attr("dtype", TOPS_INT64)});
  const Tensor y =
      ops("multiply", {ops("multiply", {ops("multiply", {x, graph.detach(x)}), floats({2, 3})}), whole});
  CHECK(values(graph.output(graph.grad(y, {x})).compile().run()[0]) == Floats{8, 27});
  CHECK_REFUSED(graph.grad(y, {data}), ARGUMENT, "by[0] is not a symbol", "tops_graph_bind");
  CHECK_REFUSED(graph.grad(y, {x, whole}), TYPE, "by[1] is int64");
  CHECK_REFUSED(graph.grad(y, {x}, floats({1})), SHAPE, "seed has shape [1]");
  CHECK_REFUSED(graph.grad(Tensor(), {x}), ARGUMENT, "result is null");
}

TEST_CASE("a write that the result does not read is not on its way") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor running = floats({10, 20});
  const Tensor x = graph.bind(floats({1, 2}));
  const Tensor y = ops("square", {x});
  ops.into(running, "add", {running, y});
  CHECK(values(graph.output(graph.grad(ops("negative", {y}), {x})).compile().run()[0]) == Floats{-2, -4});
  CHECK(values(running) == Floats{11, 24});
}

TEST_CASE("two steps of training can be one graph") {
  const Graph graph;
  const Tensor data = floats({8});
  const Tensor w = graph.bind(data);
  for (int step = 0; step < 2; ++step)
    graph.ops().into(w, "sgd", {w, graph.grad(graph.ops()("square", {w}), {w})[0], number(0.25)});
  graph.compile().run();
  CHECK(values(data) == Floats{2});
}

TEST_CASE("so can two with a velocity that is kept by hand") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor data = floats({8});
  const Tensor velocity = floats({0});
  const Tensor w = graph.bind(data);
  for (int step = 0; step < 2; ++step) {
    ops.into(velocity, "add", {velocity, graph.grad(ops("multiply", {w, number(2)}), {w})[0]});
    ops.into(w, "subtract", {w, velocity});
  }
  graph.grad(ops("square", {w}), {w});
  graph.compile().run();
  CHECK(values(data) == Floats{2});
}

TEST_CASE("a step of another weight is not on the way") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor a = graph.bind(floats({2}));
  const Tensor b = graph.bind(floats({5}));
  const auto loss = [&] { return ops("sum", {ops("multiply", {a, b})}); };
  ops.into(b, "sgd", {b, graph.grad(loss(), {b})[0], number(1)});
  CHECK(values(graph.output(graph.grad(loss(), {a})).compile().run()[0]) == Floats{3});
}

TEST_CASE("a gradient passes through a part of the graph that has run") {
  const Tensor counter = floats({0});
  const auto record = [&](const Graph& graph, bool keeps_square) {
    const Ops ops = graph.ops();
    const Tensor x = graph.input(counter);
    const Tensor square = ops("square", {x});
    const Tensor shifted = ops("add", {square, number(1)});
    ops.into(counter, "add", {counter, number(1)});
    const Tensors first =
        graph.output(keeps_square ? Tensors{square, shifted} : Tensors{shifted}).compile().run({floats({3})});
    check(tops_graph_advance(graph.get()));
    graph.output({graph.grad(ops("multiply", {square, shifted}), {x})[0], shifted});
    return first;
  };
  const Graph graph;
  const Tensors first = record(graph, true);
  const Tensors second = graph.compile().run({floats({3}), first[0], first[1]});
  CHECK(values(second[0]) == Floats{4 * 27 + 2 * 3});
  CHECK(values(second[1]) == Floats{10});
  CHECK(values(counter) == Floats{1});

  const Graph lacking;
  const Tensor shifted = record(lacking, false)[0];
  CHECK(values(lacking.compile().run({floats({3}), shifted})[0]) == values(second[0]));
}

TEST_CASE("only a backward pass computes again what has run and was no output, and only if nothing changed") {
  for (const bool overwrites : {false, true}) {
    const Graph graph;
    const Ops ops = graph.ops();
    const Tensor x = graph.input(floats({3}));
    const Tensor shift = graph.input(floats({1}));
    const Tensor shifted = ops("add", {x, shift});
    const Tensor y = ops("square", {shifted});
    if (overwrites) ops.into(shift, "negative", {shift});
    check(tops_graph_advance(graph.output({y}).get()));
    if (overwrites) {
      CHECK_REFUSED(graph.grad(y, {x}), OVERLAP, "command 0, add: ", "command 2, negative, has overwritten");
      continue;
    }
    const Plan plan = graph.output(graph.grad(y, {x})).compile();
    CHECK(values(plan.run({floats({3}), floats({1}), floats({16})})[0]) == Floats{8});
    CHECK_REFUSED(graph.output({ops("abs", {shifted})}).compile(), ARGUMENT, "abs", "was no output");
  }
}

TEST_CASE("a write to another part of a weight's buffer is not on the way") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor all = graph.bind(counting({2, 2}, 1));
  const Tensor w = all.slice(1, 0, 1);
  const Tensor y = ops("square", {w});
  ops.into(all.slice(1, 1, 2), "copy", {y});
  CHECK(values(graph.output(graph.grad(y, {w}, number(10))).compile().run()[0]) == Floats{20, 60});
}

TEST_CASE("a 16-bit gradient of many parts loses none") {
  NEEDS_DTYPE(TOPS_BFLOAT16);
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor w = graph.bind(Ops()("cast", {floats({1})}, {dtype_attr("dtype", TOPS_BFLOAT16)}));
  Tensor total = w;
  for (int i = 1; i < 1000; ++i) total = ops("add", {total, w});
  const Tensor gradient = graph.grad(total, {w})[0];
  CHECK(gradient.dtype() == TOPS_BFLOAT16);
  graph.output({ops("cast", {gradient}, {dtype_attr("dtype", TOPS_FLOAT32)})});
  CHECK(values(graph.compile().run()[0]) == Floats{1000});
}

TEST_CASE("a detached leaf stands for what it held when it was detached") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor data = floats({1, 2});
  ops.into(data, "add", {data, number(1)});
  const Tensor x = graph.detach(data);

  SECTION("a write before that, or after the last read, is not on the way") {
    const Tensor y = ops("multiply", {x, number(3)});
    ops.into(x, "cast", {number(5)});
    CHECK(values(graph.output(graph.grad(y, {x})).compile().run()[0]) == Floats{3, 3});
  }
  SECTION("a write of its own function is") {
    ops.into(x, "square", {x});
    CHECK_REFUSED(graph.grad(ops("sum", {x}), {x}), UNSUPPORTED, "command 1, square", "command 2, sum");
  }
  SECTION("and so is one of a constant, by another name") {
    ops.into(data.slice(0, 0, 1), "cast", {number(5)});
    CHECK_REFUSED(graph.grad(x, {x}), UNSUPPORTED, "command 1, cast", "the result");
  }
}

TEST_CASE("a gradient that would be silently wrong is refused, by its command") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = graph.bind(floats({1, 2}));
  const Tensor y = ops("square", {x});

  SECTION("an op with no derivative") {
    const Tensor stepped = ops("sgd", {y, y, number(1)});
    CHECK_REFUSED(graph.grad(stepped, {x}), UNSUPPORTED, "command 1, sgd", "no derivative by input 'param'");
  }
  SECTION("a way through memory") {
    const Tensor cache = floats({0, 0, 0});
    ops.into(cache.slice(0, 1, 3), "copy", {y});
    CHECK_REFUSED(graph.grad(ops("sum", {cache}), {x}), UNSUPPORTED, "command 1, copy", "command 2, sum");
    CHECK_REFUSED(graph.grad(graph.bind(cache), {x}), UNSUPPORTED, "command 1, copy", "the result");
    CHECK_NOTHROW(graph.grad(ops("sum", {graph.detach(cache)}), {x}));
  }
  SECTION("a write of one leaf's function to another, or to itself") {
    const Tensor other = graph.bind(floats({0, 0}));
    ops.into(other, "multiply", {x, number(5)});
    CHECK_REFUSED(graph.grad(ops("sum", {other}), {x, other}), UNSUPPORTED, "command 1, multiply");
    ops.into(other, "relu", {other});
    CHECK_REFUSED(graph.grad(ops("sum", {other}), {other}), UNSUPPORTED, "command 3, relu");
  }
  SECTION("a leaf that is read before a write and after it") {
    const Tensor before = ops("multiply", {x, number(3)});
    ops.into(x, "cast", {number(5)});
    CHECK_REFUSED(graph.grad(ops("add", {before, x}), {x}), UNSUPPORTED, "command 2, cast", "before",
                  "after");
  }
  SECTION("float8") {
    NEEDS_DTYPE(TOPS_FLOAT8_E4M3FN);
    const Tensor narrow = ops("cast", {x}, {dtype_attr("dtype", TOPS_FLOAT8_E4M3FN)});
    const Tensor wide = ops("cast", {narrow}, {dtype_attr("dtype", TOPS_FLOAT32)});
    CHECK_REFUSED(graph.grad(wide, {x}), UNSUPPORTED, "command 2, cast", "float8_e4m3fn");
  }
  SECTION("another handle to the leaf") {
    const Tensor data = floats({3});
    const Tensor w = graph.bind(data);
    for (const Tensor& other : {data, graph.bind(data)})
      CHECK_REFUSED(graph.grad(ops("multiply", {w, other}), {w}), OVERLAP, "multiply", "another handle");
    CHECK_REFUSED(graph.grad(y, {x.slice(0, 0, 1)}), OVERLAP, "command 0, square", "another handle");
    CHECK_NOTHROW(graph.grad(ops("multiply", {w, graph.detach(data)}), {w}));
  }
  SECTION("a value that has been overwritten") {
    ops.into(x, "cast", {number(5)});
    CHECK_REFUSED(graph.grad(y, {x}), OVERLAP, "command 0, square backward", "input 'x'", "command 1, cast");
  }
  CHECK(values(graph.output({y}).compile().run()[0]) == Floats{1, 4});
}

}  // namespace tops::test
