// Writes to the results of commands.
#include "graph/programs.h"
#include "graph/varying.h"

namespace tops::test {

TEST_CASE("every symbol of a result sees a write to it, and an earlier output does not") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor y = ops("negative", {graph.input(counting({2, 2}))});
  const Tensor column = y.slice(1, 1, 2);
  const Tensor detached = graph.detach(y);
  graph.output({y});
  ops.into(y, "multiply", {y, number(10)});
  graph.output({y, column});
  ops.into(column.flip(0), "add", {floats({1, 2}).reshape({2, 1}), number(0)});
  const Tensors found = graph.output({y, detached}).compile().run({counting({2, 2}, 1)});
  const std::vector<Floats> expected = {
      {-1, -2, -3, -4}, {-10, -20, -30, -40}, {-20, -40}, {-10, 2, -30, 1}, {-10, 2, -30, 1}};
  for (size_t i = 0; i < expected.size(); ++i) CHECK(values(found[i]) == expected[i]);
  CHECK_REFUSED(ops.into(y, "abs", {y.flip(0)}), OVERLAP, "abs: output 'out' overlaps input 'x'");
}

TEST_CASE("filling a result row by row copies it neither forwards nor backwards") {
  constexpr int64_t kRows = 100;
  constexpr int64_t kBytes = kRows * 64 * sizeof(float);
  for (const bool varies : {false, true}) {
    CAPTURE(varies);
    const Graph graph;
    const Ops ops = graph.ops();
    const Tensor x = varying_input(graph, {1, 64}, {nullptr, varies ? "width" : nullptr});
    const Tensor rows = ops("copy", {x.broadcast({kRows, varies ? size_of(graph, "width") : 64})});
    for (int64_t row = 1; row < kRows; ++row)
      ops.into(rows.slice(0, row, row + 1), "relu", {rows.slice(0, row - 1, row)});
    const Plan forward = graph.output({rows}).compile();
    CHECK(forward.info().command_count == kRows);
    CHECK(forward.info().peak_bytes < kBytes);
    const Plan both = graph.output(graph.grad(rows, {x})).compile();
    CHECK(both.info().peak_bytes < 2 * kBytes);
    const int64_t width = varies ? 5 : 64;
    CHECK(values(both.run({filled({1, width}, 1)})[1]) == Floats(width, kRows));
  }
}

TEST_CASE("a command may write two results of which only one is read, or two parts of one") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = graph.input(counting({2}));
  const Tensor read = ops("copy", {counting({5})});
  const Tensor unread = ops("copy", {counting({4})});
  const Command step("sgd", {float_attr("momentum", 0.5)});
  const auto update = [&](const Tensor& weight, const Tensor& velocity) {
    ops.all(step, {weight, x, number(1), velocity}, {weight, velocity});
  };
  update(read.slice(0, 0, 2), unread.slice(0, 2, 4));
  update(read.slice(0, 0, 2), read.slice(0, 2, 4));
  CHECK(values(graph.output({read}).compile().run({floats({1, 2})})[0]) == Floats{-4, -6, 2, 3.5, 4});
}

TEST_CASE("a gradient passes writes to results, and has the values from before them") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor data = floats({1, 2, 3});
  const Tensor x = graph.input(data);
  const Tensor y = ops("square", {x});
  const auto gradient = [&](const Tensor& result, const Tensor& by) {
    return values(graph.output(graph.grad(result, {by})).compile().run({data}).back());
  };

  SECTION("a mask") {
    ops.into(y.slice(0, 1, 2), "cast", {number(7)});
    CHECK(gradient(y, x) == Floats{2, 0, 6});
    CHECK(gradient(ops("square", {y}), y) == Floats{2, 14, 18});
  }
  SECTION("a value that is needed") {
    const Tensor z = ops("square", {y});
    ops.into(y, "multiply", {y, x});
    CHECK(gradient(ops("add", {y, z}), x) == Floats{3 + 4, 12 + 32, 27 + 108});
  }
  SECTION("a sum of gradients") {
    ops.backward(Command("multiply"), {x}, {x, x}, {}, 0, {y, y}, 3);
    CHECK(gradient(y, x) == Floats{6, 12, 18});
  }
  SECTION("a view that is a leaf") {
    const Tensor part = y.slice(0, 0, 2);
    ops.into(y, "add", {y, number(1)});
    const Tensor last = part.slice(0, 1, 2);
    ops.into(y, "add", {y, number(1)});
    CHECK(gradient(ops("square", {last}), part) == Floats{0, 12});
  }
  SECTION("a leaf that was read before it was overwritten") {
    const Tensor z = ops("square", {y});
    ops.into(y, "add", {y, number(1)});
    CHECK_REFUSED(graph.grad(z, {y}), UNSUPPORTED, "command 2 overwrites by[0]", "before the write");
  }
  SECTION("a detached leaf that is read after that") {
    const Tensor leaf = graph.detach(y);
    const Tensor z = ops("square", {leaf});
    ops.into(leaf, "add", {leaf, number(1)});
    CHECK(gradient(z, leaf) == Floats{2, 8, 18});
    CHECK_REFUSED(graph.grad(ops("sum", {leaf}), {x, leaf}), UNSUPPORTED, "overwrites by[1]",
                  "after the write");
  }
  SECTION("a leaf that a patch reads through another handle") {
    const Tensor weight = floats({1});
    ops.into(y.slice(0, 0, 1), "copy", {weight});
    CHECK_REFUSED(graph.grad(y, {graph.bind(weight)}), OVERLAP, "command 1, copy", "another handle");
  }
}

TEST_CASE("results can be trained in place") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensors weights = {ops("copy", {floats({8})}), ops("copy", {floats({4})})};
  for (int step = 0; step < 2; ++step) {
    const Tensors grads = graph.grad(ops("multiply", weights), weights);
    for (int i = 0; i < 2; ++i) ops.into(weights[i], "sgd", {weights[i], grads[i], number(0.5)});
  }
  const Tensors found = graph.output(weights).compile().run();
  CHECK(values(found[0]) == Floats{6});
  CHECK(values(found[1]) == Floats{-3});
}

TEST_CASE("a write to a gradient changes neither its seed nor another gradient, and the reverse") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensors data = {floats({1, 2}), floats({3, 4})};
  const Tensors in = graph.inputs(data);
  const Tensor seed = ops("negative", {in[0]});
  const Tensors grads = graph.grad(ops("add", in), in, seed);
  const Tensor ones = graph.grad(ops("sum", {in[0]}), {in[0]})[0];
  ops.into(grads[0].slice(0, 0, 1), "cast", {number(5)});
  ops.into(seed, "square", {seed});
  ops.into(ones, "multiply", {ones, in[1]});
  const Tensors found = graph.output({grads[0], grads[1], seed, ones}).compile().run(data);
  const std::vector<Floats> expected = {{5, -2}, {-1, -2}, {1, 4}, {3, 4}};
  for (size_t i = 0; i < expected.size(); ++i) CHECK(values(found[i]) == expected[i]);

  check(tops_graph_advance(graph.get()));
  const Tensor shared = graph.grad(in[0], {in[0]}, seed)[0];
  CHECK_REFUSED(ops.into(shared, "abs", {shared}), UNSUPPORTED, "abs: ", "shares with its seed");
}

TEST_CASE("a result of a part that has run is written as an input is") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor data = floats({1, 2});
  const Tensor x = graph.input(data);
  const Tensor y = ops("square", {x});
  const Tensor kept = graph.output({y}).compile().run({data})[0];
  check(tops_graph_advance(graph.get()));
  const Tensor before = ops("negative", {y});
  ops.into(y.slice(0, 0, 1), "cast", {number(7)});
  ops.into(y, "add", {y, number(1)});
  CHECK_REFUSED(graph.grad(ops("sum", {y}), {x}), UNSUPPORTED, "command 2, cast",
                "no gradient passes a write");
  const Tensors found = graph.output({before, y, graph.grad(before, {x})[0]}).compile().run({data, kept});
  CHECK(values(found[0]) == Floats{-1, -4});
  CHECK(values(found[1]) == Floats{8, 5});
  CHECK(values(found[2]) == Floats{-2, -4});
  CHECK(values(kept) == Floats{8, 5});
}

TEST_CASE("results can be written across a dynamic op, and so can its own") {
  NEEDS_DTYPE(TOPS_INT64);
  const auto program = [](const Ops& ops, const Tensor& x) {
    const Tensor early = ops("negative", {x});
    const Tensor places = ops("nonzero", {x});
    ops.into(places.flip(0), "add", {places.flip(0), Tensor::scalar_int(-1)});
    ops.into(early.flip(0), "add", {x, ops("sum", {ops("take", {x, places})})});
    return Tensors{places, early};
  };
  const Graph graph;
  const Plan plan = graph.output(program(graph.ops(), varying_input(graph, {1}, {"n"}))).compile();
  for (const Tensor& x : {floats({0, 3, 0, 5}), floats({0})}) {
    const Tensors expected = program(Ops(), x);
    check_same_bits(plan.run({x}), expected);
    check_same_bits(plan.run({x}, {Tensor::create(TOPS_INT64, expected[0].shape()), Tensor()}), expected);
  }
}

TEST_CASE("a reshape that is a copy only at some sizes is read-only") {
  const Graph graph;
  const Ops ops = graph.ops();
  tops_stream* stream = tops_graph_stream(graph.get());
  const Tensor y = ops("negative", {varying_input(graph, {2, 3}, {"rows"})});
  const Tensor either = reshape_or_copy(stream, y.permute({1, 0}), {-1});
  CHECK_REFUSED(ops.into(either.flip(0), "cast", {number(1)}), ARGUMENT, "read-only");
  ops.into(reshape_or_copy(stream, y, {-1}).slice(0, 0, 1), "cast", {number(9)});
  CHECK(values(graph.output({y}).compile().run({counting({1, 3})})[0]) == Floats{9, -1, -2});
  CHECK(reshape_or_copy(stream, Tensor::shape_only(TOPS_FLOAT32, {2, 3}), {-1}).shape() == Shape{6});
}

TEST_CASE("a list's gradients may be partly new and partly added to") {
  const auto program = [](const Ops& ops, const Tensor& g) {
    const Tensor total = ops("copy", {floats({10})});
    return ops.backward(Command("concat"), {g}, {floats({0}), floats({0, 0})}, {}, 1, {total, Tensor()}, 1);
  };
  const Tensor g = floats({1, -0.F, 3});
  const Graph graph;
  check_same_bits(graph.output(program(graph.ops(), graph.input(g))).compile().run({g}), program(Ops(), g));
}

}  // namespace tops::test
