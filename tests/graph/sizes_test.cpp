// Named axes and sizes: one plan for many shapes.
#include <random>

#include "graph/programs.h"
#include "graph/varying.h"

namespace tops::test {
namespace {

int64_t value_of(const char* expression, int64_t a, int64_t b) {
  const Graph graph;
  varying_input(graph, {1, 1}, {"a", "b"});
  const Tensor size = Tensor::scalar_int(size_of(graph, expression));
  const Plan plan = graph.output({graph.ops()("cast", {size}, {dtype_attr("dtype", TOPS_INT64)})}).compile();
  return *plan.run({filled({a, b}, 0)})[0].data<int64_t>();
}

// A smooth number from a matrix, a row and a column, through every kind of node that depends on sizes. `size`
// gives a token or a number for "rows", "columns", "1" or "columns / 2".
Tensor sized_program(tops_stream* stream, const Tensors& inputs, uint64_t seed,
                     const std::function<int64_t(const std::string&)>& size) {
  const Ops ops(stream);
  const Shape shape = {size("rows"), size("columns")};
  const auto whole = [&](const Tensor& x) { return x.broadcast(shape); };
  const auto transposed = [](const Tensor& x) {
    return Tensor::make(tops_tensor_transpose, x.get(), -1, -2);
  };
  using Step = std::function<Tensor(const Tensor&, const Tensor&)>;
  const auto binary = [&](const char* op) -> Step {
    return [&, op](const Tensor& x, const Tensor& y) { return ops(op, {x, y}); };
  };
  const std::vector<Step> steps = {
      binary("add"),
      binary("subtract"),
      binary("logaddexp"),
      [&](const Tensor& x, const Tensor& y) {
        return ops("multiply", {ops("tanh", {x}), y});
      },
      [&](const Tensor& x, const Tensor&) {
        return ops("divide", {x, Tensor::scalar_int(size("columns"))});
      },
      [&](const Tensor& x, const Tensor&) {
        return ops("sum", {x}, {int_attr("axes", 0), bool_attr("keepdims", true)});
      },
      [&](const Tensor& x, const Tensor&) {
        return ops("mean", {ops("sin", {x})}, {int_attr("axes", 1), bool_attr("keepdims", true)});
      },
      [&](const Tensor& x, const Tensor&) { return reshape_or_copy(stream, transposed(whole(x)), shape); },
      [&](const Tensor& x, const Tensor&) {
        return reshape_or_copy(stream, x.flip(0), {-1, 1}).slice(0, 0, 1);
      },
      [&](const Tensor& x, const Tensor& y) {
        const int64_t cut = size("columns / 2");
        return ops("concat", {whole(x).slice(1, cut, shape[1]), whole(y).slice(1, 0, cut)},
                   {int_attr("axis", 1)});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("matmul", {ops("tanh", {ops("matmul", {whole(x), transposed(whole(y))})}), whole(x)});
      },
      [&](const Tensor& x, const Tensor&) {
        return ops("add", {x, ops("full", {number(0.5)},
                                  {list_attr("shape", shape), dtype_attr("dtype", x.dtype())})});
      },
  };
  std::mt19937_64 random(seed);
  Tensors pool = inputs;
  for (uint64_t count = 1 + random() % 12; count > 0; --count) {
    const Tensor x = random() % 3 == 0 ? pool[random() % pool.size()] : pool.back();
    const Tensor y = pool[random() % pool.size()];
    pool.push_back(steps[random() % steps.size()](x, y));
  }
  return ops("sum", {ops("multiply", {pool.back(), ops("sin", {pool[random() % pool.size()]})})});
}

}  // namespace

TEST_CASE("a random graph has its eager bits at sizes that were not recorded", "[bits]") {
  const std::vector<Shape> shapes = {{1, 1, 1}, {3, 5, 7}, {2, 1, 64}, {1, 67, 3}, {9, 2, 131}, {4, 0, 3}};
  const std::vector<tops_dtype> dtypes = {TOPS_FLOAT32};
  int compared = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Graph graph;
    const Tensors symbols = graph.inputs(random_inputs(dtypes, shapes[seed % 5], seed));
    for (size_t i = 0; i < 3 * symbols.size(); ++i) {
      const std::string name = "axis" + std::to_string(i);
      check(
          tops_graph_name_axis(graph.get(), symbols[i / 3].get(), static_cast<int64_t>(i % 3), name.c_str()));
    }
    const Trace recorded = any_program(graph.ops(), symbols, seed);
    const Plan plan = graph.output(recorded.results).compile();
    for (const Shape& shape : shapes) {
      CAPTURE(seed, shape, plan.dot());
      const Tensors inputs = random_inputs(dtypes, shape, seed);
      const Trace eager = any_program(Ops(), inputs, seed);
      // A call that is refused at one size alone makes these two different programs.
      const auto op_of = [](const std::string& refusal) { return refusal.substr(0, refusal.find(':')); };
      if (!std::ranges::equal(eager.refusals, recorded.refusals, {}, op_of, op_of)) continue;
      const Tensors found = plan.run(inputs);
      check_same_bits(found, eager.results);
      ++compared;
    }
  }
  CHECK(compared > 1000);
}

// At the recorded sizes a row or a column may have the matrix's shape, and any reshape may be a view.
TEST_CASE("gradients at other sizes are those of a graph that is recorded at them") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const std::vector<Shape> shapes = {{1, 1}, {1, 4}, {3, 1}, {3, 3}, {2, 7}};
  const auto inputs_of = [](const Shape& shape) {
    return Tensors{random_tensor(TOPS_FLOAT64, shape, 1), random_tensor(TOPS_FLOAT64, {1, shape[1]}, 2),
                   random_tensor(TOPS_FLOAT64, {shape[0], 1}, 3)};
  };
  const auto compile = [](const Graph& graph, const Tensors& symbols, uint64_t seed, const auto& size) {
    const Tensor loss = sized_program(tops_graph_stream(graph.get()), symbols, seed, size);
    return graph.output({loss}).output(graph.grad(loss, symbols)).compile();
  };
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Graph graph;
    const Tensors symbols = graph.inputs(inputs_of(shapes[seed % shapes.size()]));
    named(graph, symbols[0], {"rows", "columns"});
    named(graph, symbols[1], {nullptr, "columns"});
    named(graph, symbols[2], {"rows"});
    const Plan plan =
        compile(graph, symbols, seed, [&](const std::string& text) { return size_of(graph, text); });
    for (const Shape& shape : shapes) {
      CAPTURE(seed, shape, plan.dot());
      const Tensors inputs = inputs_of(shape);
      const auto size = [&](const std::string& text) {
        return text == "rows" ? shape[0] : text == "columns" ? shape[1] : shape[1] / 2;
      };
      const Graph fixed;
      const Tensors expected = compile(fixed, fixed.inputs(inputs), seed, size).run(inputs);
      const Tensors found = plan.run(inputs);
      CHECK((bits_of(found[0]) == bits_of(sized_program(nullptr, inputs, seed, size))));
      for (size_t i = 1; i < found.size(); ++i) {
        CAPTURE(i, found[i].values<double>(), expected[i].values<double>());
        CHECK((bits_of(found[i]) == bits_of(expected[i])));
      }
    }
  }
}

TEST_CASE("a size is integer arithmetic on named axes") {
  NEEDS_DTYPE(TOPS_INT64);
  CHECK(value_of("a", 3, 5) == 3);
  CHECK(value_of(" 2 * (a + 1) - b ", 3, 5) == 3);
  CHECK(value_of("a - b - 1 + a*b", 3, 5) == 12);
  CHECK(value_of("b / a * 10 + b % a", 3, 5) == 12);
  CHECK(value_of("-b / a", 3, 5) == -2);
  CHECK(value_of("-b % a", 3, 5) == 1);
  CHECK(value_of("b % -a", 3, 5) == -1);
  CHECK(value_of("min(a, b) * 10 + max(a, min(b, 4))", 3, 5) == 34);
  CHECK_REFUSED(value_of("b / a", 0, 5), SHAPE, "'b / a' divides by zero", "'a' is 0");
  CHECK_REFUSED(value_of("a * 4611686018427387904", 2, 5), SHAPE, "overflows");

  CHECK_REFUSED(value_of("c", 1, 1), NOT_FOUND, "unknown axis 'c'");
  CHECK_REFUSED(value_of("", 1, 1), ARGUMENT, "needs a name, a number or '(' at its end");
  CHECK_REFUSED(value_of("a b", 1, 1), ARGUMENT, "needs an operator at 'b'");
  CHECK_REFUSED(value_of("(a", 1, 1), ARGUMENT, "needs ')'");
  CHECK_REFUSED(value_of("min(a)", 1, 1), ARGUMENT, "needs ','");
  CHECK_REFUSED(value_of("2a", 1, 1), ARGUMENT, "'2a' is no 64-bit integer");
  CHECK_REFUSED(value_of("9223372036854775808", 1, 1), ARGUMENT, "no 64-bit integer");
  CHECK_REFUSED(value_of(std::string(500, '(').c_str(), 1, 1), ARGUMENT, "nested more than 32 deep");
  CHECK_REFUSED(value_of(std::string(1001, 'a').c_str(), 1, 1), ARGUMENT, "1001 characters");
  // The most that can wait on the stack.
  std::string deepest = "1+1*1";
  for (int depth = 1; depth < 32; ++depth) deepest.insert(0, "1+1*max(1,").push_back(')');
  CHECK(value_of(deepest.c_str(), 1, 1) == 33);
}

TEST_CASE("sizes that contradict each other give an error that names the axis") {
  const Graph graph;
  const Tensor x = varying_input(graph, {2, 4}, {"batch"});
  const Tensor y = varying_input(graph, {2, 4}, {"batch", "width"});
  check(tops_graph_name_input(graph.get(), 1, "mask"));
  const Tensor sum = graph.ops()("add", {x, y});
  const Plan plan = graph.output({sum.reshape({size_of(graph, "batch / 2"), 8})}).compile();
  CHECK_REFUSED(plan.run({counting({4, 4}), counting({6, 4})}), SHAPE,
                "axis 'batch' is 4 in input 0 (axis 0 of shape [4, 4]) but 6 in input 'mask'");
  CHECK_REFUSED(plan.run({counting({4, 3}), counting({4, 3})}), SHAPE,
                "input 0 has shape [4, 3] but must have [batch, 4]");
  CHECK_REFUSED(plan.run({counting({4}), counting({4, 4})}), SHAPE, "must have [batch, 4]");
  CHECK_REFUSED(plan.run({counting({4, 4}), counting({4, 3})}), SHAPE, "command 0, add: ", "'width' is 3");
  CHECK_REFUSED(plan.run({counting({3, 4}), counting({3, 4})}), SHAPE, "cannot reshape", "'batch' is 3");
  CHECK_REFUSED(plan.run({counting({4, 4}), counting({4, 4})}, {counting({1, 8})}), SHAPE,
                "output 0 has shape [1, 8] but must have [2, 8]");
  CHECK(plan.run({counting({4, 4}), counting({4, 1})})[0].shape() == Shape{2, 8});
}

TEST_CASE("a name is refused if it is bad, late or at odds with the example") {
  const Graph graph;
  const Tensor x = varying_input(graph, {2, 3}, {"n"});
  CHECK_REFUSED(named(graph, x, {nullptr, "n"}), SHAPE, "axis 'n' is 2", "but 3");
  CHECK_REFUSED(named(graph, x, {"2n"}), ARGUMENT, "'2n' is no name");
  CHECK_REFUSED(named(graph, x, {nullptr, nullptr, "m"}), SHAPE, "axis");
  CHECK_REFUSED(named(graph, counting({2}), {"n"}), ARGUMENT, "only a symbol");
  CHECK_REFUSED(named(Graph(), x, {"n"}), ARGUMENT, "another graph's");
  CHECK_REFUSED(named(graph, graph.scalar(number(1)), {"m"}), ARGUMENT, "int64");
  const Tensor used = graph.input(counting({2}));
  graph.ops()("abs", {used});
  CHECK_REFUSED(named(graph, used, {"m"}), ARGUMENT, "in use already");
  CHECK_REFUSED(size_of(graph, "m"), NOT_FOUND, "'m'");
  CHECK_REFUSED(x.reshape({size_of(graph, "n") + 1, 3}), SHAPE, "negative");
  CHECK_ERROR(tops_graph_name_output(graph.get(), 0, "y"), ARGUMENT, "there is no output 0");
  CHECK_ERROR(tops_graph_set_example_extent(graph.get(), -1), ARGUMENT, "0 or more");
}

TEST_CASE("a named scalar moves a slice of a bound tensor that is written") {
  const Graph graph;
  const Tensor memory = filled({6}, 0);
  const Tensor cache = graph.bind(memory);
  const Tensor x = varying_input(graph, {1}, {"count"});
  named(graph, graph.scalar(Tensor::scalar_int(0)), {"past"});
  const int64_t end = size_of(graph, "past + count");
  graph.ops().into(cache.slice(0, size_of(graph, "past"), end), "copy", {x});
  const Plan plan = graph.output({cache.slice(0, 0, end)}).compile();
  CHECK(values(plan.run({floats({1, 2, 3}), Tensor::scalar_int(0)})[0]) == Floats{1, 2, 3});
  CHECK(values(plan.run({floats({5, 4}).flip(0), Tensor::scalar_int(3)})[0]) == Floats{1, 2, 3, 4, 5});
  CHECK_REFUSED(plan.run({floats({6, 7}), Tensor::scalar_int(5)}), SHAPE, "does not fit", "'past' is 5");
  CHECK_REFUSED(plan.run({memory.slice(0, 5, 6), Tensor::scalar_int(0)}), OVERLAP, "a dense tensor");
  CHECK(values(memory) == Floats{1, 2, 3, 4, 5, 0});
}

TEST_CASE("a reshape copies only at the sizes where it must") {
  const Graph graph;
  const Tensor x = varying_input(graph, {1, 3}, {"rows", "columns"});
  const Tensor flat = reshape_or_copy(tops_graph_stream(graph.get()), x.permute({1, 0}), {-1});
  const Plan plan = graph.output({graph.ops()("negative", {graph.ops()("concat", {flat, flat})})}).compile();
  CHECK(plan.info().step_count == 2);
  CHECK(values(plan.run({counting({2, 2}, 1)})[0]) == Floats{-1, -3, -2, -4, -1, -3, -2, -4});

  const Tensor dense = counting({2, 3});
  CHECK(reshape_or_copy(nullptr, dense, {6}).data<float>() == dense.data<float>());
  CHECK(values(reshape_or_copy(nullptr, dense.permute({1, 0}), {-1})) == Floats{0, 3, 1, 4, 2, 5});
  CHECK_REFUSED(reshape_or_copy(nullptr, dense.permute({1, 0}), {5}), SHAPE, "cannot reshape");
  CHECK_REFUSED(reshape_or_copy(nullptr, x, {-1}), ARGUMENT, "its graph's stream");
}

TEST_CASE("memory follows the largest shape, and a shape is prepared once") {
  const auto compile = [](int64_t rows) {
    const Graph graph;
    Tensor x = varying_input(graph, {rows, 64}, {"rows"});
    for (int i = 0; i < 4; ++i) x = graph.ops()("rotate_half", {x});
    return graph.output({x}).compile();
  };
  const Plan plan = compile(1);
  for (int round = 0; round < 2; ++round) {
    for (int64_t rows = 1; rows <= 60; ++rows) plan.run({counting({rows, 64})});
  }
  CHECK(usage_of(plan).prepare_count == 60);
  CHECK(usage_of(plan).arena_bytes >= compile(60).info().peak_bytes);
  CHECK(usage_of(plan).arena_bytes <= compile(60).info().peak_bytes * 9 / 8);
}

TEST_CASE("a plan is prepared ahead, and tells the shapes of its outputs") {
  const Graph graph;
  const Tensor x = varying_input(graph, {2, 3}, {"rows"});
  const Tensor sums = graph.ops()("sum", {x}, {int_attr("axes", 1)});
  const Plan plan = graph.output({sums, graph.ops()("nonzero", {sums})}).compile();
  const Tensor like = Tensor::shape_only(TOPS_FLOAT32, {5, 3});
  const tops_tensor* input = like.get();
  std::array<tops_tensor*, 2> outputs = {};
  check(tops_plan_prepare(plan.get(), &input, 1, outputs.data(), 2));
  CHECK(Tensor(outputs[0]).shape() == Shape{5});
  CHECK(outputs[1] == nullptr);
  plan.run({counting({5, 3})});
  CHECK(usage_of(plan).prepare_count == 2);
  CHECK_ERROR(tops_plan_prepare(plan.get(), &input, 1, outputs.data(), 1), SLOTS, "2 outputs");
  CHECK_ERROR(tops_plan_prepare(plan.get(), nullptr, 0, nullptr, 0), SLOTS, "1 inputs");
}

TEST_CASE("results that vary pass through tops_graph_advance") {
  const Graph graph;
  const Tensor x = varying_input(graph, {2}, {"n"});
  const Tensor y = graph.ops()("square", {x});
  const Plan first = graph.output({y}).compile();
  check(tops_graph_advance(graph.get()));
  const Plan second =
      graph.output(graph.grad(graph.ops()("sum", {graph.ops()("square", {y})}), {x})).compile();
  const Tensor data = floats({1, 2, 3});
  CHECK(values(second.run({data, first.run({data})[0]})[0]) == Floats{4, 32, 108});
  CHECK_REFUSED(second.run({data, floats({1, 2})}), SHAPE, "square", "'n' is 3");
}

TEST_CASE("so does one that was overwritten, and its shape is checked") {
  const Graph graph;
  const Tensor x = varying_input(graph, {2}, {"n"});
  const Tensor y = graph.ops()("square", {x});
  graph.ops().into(y, "add", {y, x});
  check(tops_graph_advance(graph.output({y}).get()));
  const Plan plan = graph.output({graph.ops()("negative", {y})}).compile();
  CHECK(values(plan.run({counting({3}), floats({1, 2, 3})})[0]) == Floats{-1, -2, -3});
  CHECK_REFUSED(plan.run({counting({6}), floats({1, 2})}), SHAPE, "has shape [2] but must have [6]");
}

TEST_CASE("a write that only other sizes would put in a gradient's way is still seen") {
  for (const bool has_checkpoint : {false, true}) {
    const Graph graph;
    const Ops ops = graph.ops();
    const Tensor w = graph.bind(counting({4}, 1));
    const Tensor x = varying_input(graph, {2}, {"n"});
    const Tensor part = w.slice(0, 0, size_of(graph, "n"));
    if (has_checkpoint) check(tops_graph_begin_checkpoint(graph.get()));
    const Tensor loss = ops("sum", {ops("square", {has_checkpoint ? ops("add", {part, x}) : part})});
    if (has_checkpoint) check(tops_graph_end_checkpoint(graph.get()));
    ops.into(w.slice(0, 2, 4), "cast", {number(100)});
    if (!has_checkpoint) {
      CHECK_REFUSED(graph.grad(loss, {w}), OVERLAP, "has overwritten");
      continue;
    }
    const Plan plan = graph.output(graph.grad(loss, {x})).compile();
    CHECK(values(plan.run({filled({4}, 1)})[0]) == Floats{4, 6, 8, 10});
  }
}

TEST_CASE("writes to slices of a view of a result that varies do not copy it each time") {
  constexpr int64_t kSteps = 200;
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = varying_input(graph, {64, kSteps}, {"batch"});
  const Tensor result = ops("negative", {x});
  const Tensor steps = result.permute({1, 0});
  for (int64_t t = 1; t < kSteps; ++t) ops.into(steps.slice(0, t, t + 1), "sin", {steps.slice(0, t - 1, t)});
  const Plan plan = graph.output(graph.grad(ops("sum", {result}), {x})).compile();
  CHECK(plan.info().peak_bytes < 10 * x.count() * 4);
  // From 0, each sine has the slope 1.
  CHECK(values(plan.run({filled({2, kSteps}, 0)})[0].slice(1, 0, 2)) == Floats{-kSteps, 0, -kSteps, 0});
}

TEST_CASE("a token that has become a float is refused") {
  const Graph graph;
  const Tensor x = varying_input(graph, {2}, {"n"});
  size_of(graph, "n");
  const int64_t size = size_of(graph, "n + 1");
  CHECK_REFUSED(graph.ops()("divide", {x, number(static_cast<double>(size))}), ARGUMENT, "made a float");
  CHECK_REFUSED(graph.ops()("elu", {x}, {int_attr("alpha", size)}), ARGUMENT, "made a float");
}

}  // namespace tops::test
