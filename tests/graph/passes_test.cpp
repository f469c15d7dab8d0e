// Epilogues, joined products, layouts and folded constants: which steps they leave, and that no bit changes.
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <limits>
#include <thread>

#include "graph/programs.h"
#include "graph/varying.h"

namespace tops::test {
namespace {

using Function = std::function<Tensors(const Ops&, const Tensors&)>;
using Steps = std::vector<std::string>;

Tensor noise(const Shape& shape, uint64_t seed = 0) { return random_tensor(TOPS_FLOAT32, shape, seed); }
Tensor constant(const Tensor& x) { return Tensor::make(tops_tensor_constant, nullptr, x.get()); }

// The names of the steps of a run, whose results must have the bits of `expected`.
Steps steps_of(const Plan& plan, const Tensors& inputs, const Tensors& expected) {
  Tensors found = plan.run(inputs);
  check_same_bits(found, expected);
  tops_profile* handle = nullptr;
  check(tops_plan_profile(plan.get(), handles(inputs).data(), count_of(inputs), handles(found).data(),
                          count_of(found), &handle));
  const Owned<tops_profile, tops_profile_release> profile(handle);
  Steps steps;
  for (int32_t i = 0; i < tops_profile_step_count(handle); ++i)
    steps.emplace_back(tops_profile_step(handle, i)->name);
  return steps;
}

Plan compiled(const Tensors& inputs, const Function& function, Fusion fusion = Fusion::On) {
  const Graph graph;
  return graph.output(function(graph.ops(), graph.inputs(inputs))).compile(fusion);
}

Steps steps_of(const Tensors& inputs, const Function& function) {
  return steps_of(compiled(inputs, function), inputs, function(Ops(), inputs));
}

// Layers for images of 8 channels.
struct Layers {
  Tensor conv(const Tensor& x) const { return ops("conv", {x, filters}, {int_attr("padding", 1)}); }
  Tensor norm(const Tensor& x) const { return ops("batch_norm", {x, mean, mean, mean, var}); }

  const Ops& ops;
  Tensor filters = constant(noise({8, 8, 3, 3}, 1));
  Tensor mean = noise({8}, 2);
  Tensor var = run("exp", {mean});
};

}  // namespace

TEST_CASE("a conv takes a norm, a residual and an activation as its epilogue", "[bits]") {
  const Tensors inputs = {noise({2, 8, 6, 5})};
  const Function block = [](const Ops& ops, const Tensors& in) {
    const Layers layers{ops};
    const Tensor hidden = ops("relu", {layers.norm(layers.conv(in[0]))});
    const Tensor main = layers.norm(layers.conv(hidden));
    return Tensors{ops("relu", {ops("add", {main, layers.norm(layers.conv(in[0]))})})};
  };
  CHECK(steps_of(inputs, block) ==
        Steps{"conv + batch_norm + relu", "conv + batch_norm", "conv + batch_norm + add + relu"});
  CHECK(compiled(inputs, block).info().command_count == 9);
  const Plan apart = compiled(inputs, block, Fusion::Off);
  CHECK(apart.info().step_count == 9);
  CHECK(mentions(apart.dot(), "channels-last") == 0);
}

TEST_CASE("the commands between a conv and a mean are the conv's epilogue if they can be", "[bits]") {
  const Shape pixels = {2, 3};
  CHECK(steps_of({noise({2, 8, 9, 9})}, [&](const Ops& ops, const Tensors& in) {
          const Layers layers{ops};
          const Tensor y = ops("relu", {ops("add", {layers.norm(layers.conv(in[0])), in[0]})});
          return Tensors{ops("mean", {y}, {list_attr("axes", pixels)})};
        }) == Steps{"conv + batch_norm + add + relu", "mean"});
  CHECK(steps_of({noise({2, 8, 9, 9})}, [&](const Ops& ops, const Tensors& in) {
          const Tensor y = Layers{ops}.conv(in[0]);
          return Tensors{ops("mean", {ops("square", {y})}, {list_attr("axes", pixels)}), y};
        }) == Steps{"conv", "square + mean"});
}

TEST_CASE("an epilogue gives the eager bits for zeros, infinities, NaN and lost digits", "[bits]") {
  const float infinity = std::numeric_limits<float>::infinity();
  const Tensor filters = constant(run("abs", {noise({19, 8, 1, 1}, 1)}));
  const Tensor residual = run("multiply", {noise({1, 19, 5, 5}, 2), number(0)});
  const Tensor zeros = run("multiply", {noise({19}, 3), number(0)});
  for (const float special : {0.0F, -0.0F, -1e-45F, 3e38F, infinity, std::nanf("")}) {
    Floats pixels = values(noise({1, 8, 5, 5}));
    for (size_t i = 0; i < pixels.size(); i += 5) pixels[i] = special;
    for (const double variance : {1.0, 1e38}) {
      const Tensor var = run("add", {zeros, number(variance)});
      const Tensor weight = run("divide", {noise({19}, 4), var});
      for (const auto& bounds : {std::pair(0.0, 6.0), {-0.0, 1.0}, {-1.0, 0.0}, {2.0, 1.0}}) {
        CAPTURE(special, variance, bounds.first, bounds.second);
        CHECK(
            steps_of({Tensor::of({1, 8, 5, 5}, pixels)}, [&](const Ops& ops, const Tensors& in) {
              const Tensor y = ops("batch_norm", {ops("conv", {in[0], filters}), weight, zeros, zeros, var});
              return Tensors{
                  ops("clip", {ops("add", {y, residual}), number(bounds.first), number(bounds.second)})};
            }) == Steps{"conv + batch_norm + add + clip"});
      }
    }
  }
}

TEST_CASE("a product of one term keeps the sign of its zeros through a cast", "[bits]") {
  const Tensors inputs = {Tensor::of({1, 1}, Floats{0}), Tensor::of({1, 8}, Floats(8, -1))};
  CHECK(steps_of(inputs, [](const Ops& ops, const Tensors& in) {
          return Tensors{ops("cast", {ops("matmul", in)}, {dtype_attr("dtype", TOPS_FLOAT16)})};
        }) == Steps{"matmul + cast"});
}

TEST_CASE("the convs around a depthwise one are stacked where that pays", "[bits]") {
  const Tensors filters = {constant(noise({44, 6, 1, 1}, 1)), constant(noise({44, 1, 3, 3}, 2)),
                           noise({6, 44, 1, 1}, 3)};
  const Tensor mean = noise({44}, 4);
  const Tensor var = run("exp", {mean});
  const auto steps_at = [&](const Tensor& x, int64_t stride, int32_t threads) {
    const Function block = [&](const Ops& ops, const Tensors& in) {
      const Tensor wide =
          ops("relu", {ops("batch_norm", {ops("conv", {in[0], filters[0]}), mean, mean, mean, var})});
      const Attrs attrs = {int_attr("groups", 44), int_attr("padding", 1), int_attr("stride", stride)};
      const Tensor y =
          ops("conv", {ops("hard_swish", {ops("conv", {wide, filters[1], mean}, attrs)}), filters[2]});
      return Tensors{stride == 1 ? ops("add", {y, in[0]}) : y};
    };
    const Graph graph;
    graph.output(block(graph.ops(), {graph.input(x)}));
    return steps_of(graph.compile(Fusion::On, Stream(threads)), {x}, block(Ops(), {x}));
  };
  const Steps stacked = {"conv + batch_norm + relu + conv + hard_swish + conv + add"};
  CHECK(steps_at(noise({1, 6, 45, 70}), 1, 1) == stacked);
  CHECK(steps_at(noise({2, 6, 31, 33}), 1, 3) == stacked);
  CHECK(steps_at(noise({3, 6, 41, 90}), 2, 2) ==
        Steps{"conv + batch_norm + relu + conv + hard_swish + conv"});
  CHECK(steps_at(noise({1, 6, 3, 3}), 1, 2).size() == 3);
  Floats pixels = values(noise({1, 6, 20, 20}));
  pixels[217] = std::numeric_limits<float>::infinity();
  CHECK(steps_at(Tensor::of({1, 6, 20, 20}, pixels), 1, 1) == stacked);
}

TEST_CASE("a conv with few outputs in each group takes an epilogue", "[bits]") {
  for (const int64_t groups : {1, 9}) {
    const Tensor filters = constant(noise({2 * groups, 3, 3, 3}, 1));
    CHECK(steps_of({noise({2, 3 * groups, 17, 19})}, [&](const Ops& ops, const Tensors& in) {
            return Tensors{ops("relu", {ops("conv", {in[0], filters}, {int_attr("groups", groups)})})};
          }) == Steps{"conv + relu"});
  }
}

TEST_CASE("an epilogue ends where a result is needed elsewhere, or its product's operand is overwritten",
          "[bits]") {
  const Tensors inputs = {noise({5, 16}), noise({16, 16}, 1)};
  CHECK(steps_of(inputs, [](const Ops& ops, const Tensors& in) {
          const Tensor y = ops("matmul", in);
          return Tensors{ops("gelu", {y}), y};
        }) == Steps{"matmul", "gelu"});
  CHECK(steps_of(inputs, [](const Ops& ops, const Tensors& in) {
          const Tensor y = ops("matmul", in);
          return Tensors{ops("add", {ops("softmax", {in[0]}), y})};
        }) == Steps{"softmax", "matmul + add"});
  CHECK(steps_of(inputs, [](const Ops& ops, const Tensors& in) {
          const Tensor x = ops("softmax", {in[0]});
          const Tensor y = ops("matmul", {x, in[1]});
          ops.into(x.slice(0, 0, 1), "cast", {number(1)});
          return Tensors{ops("add", {x, y})};
        }) == Steps{"softmax", "matmul", "cast", "add"});
}

TEST_CASE("an epilogue takes each run's scalars, and comes apart at sizes where it is broadcast", "[bits]") {
  const Tensor weight = constant(noise({16, 24}));
  const Function layer = [&](const Ops& ops, const Tensors& in) {
    return Tensors{ops("multiply", {ops("add", {ops("matmul", {in[0], weight}), in[1]}), in[2]})};
  };
  const Graph graph;
  const Tensors symbols = {varying_input(graph, {3, 16}, {"rows"}), varying_input(graph, {3, 24}, {"others"}),
                           graph.scalar(number(1))};
  const Plan plan = graph.output(layer(graph.ops(), symbols)).compile();
  const auto steps_at = [&](int64_t rows, int64_t others, double scale) {
    const Tensors inputs = {noise({rows, 16}), noise({others, 24}), number(scale)};
    return steps_of(plan, inputs, layer(Ops(), inputs));
  };
  CHECK(steps_at(7, 7, 2) == Steps{"matmul + add + multiply"});
  CHECK(steps_at(7, 7, 3) == Steps{"matmul + add + multiply"});
  CHECK(steps_at(7, 1, 3) == Steps{"matmul + add + multiply"});
  CHECK(steps_at(1, 7, 3) == Steps{"matmul", "add", "multiply"});
  CHECK(steps_at(0, 0, 3) == Steps{"matmul", "add", "multiply"});
}

TEST_CASE("the products before attention are one step, and no copy follows it, at any size", "[bits]") {
  const Tensors weights = {constant(noise({32, 32}, 1)), constant(noise({32, 32}, 2)), noise({32, 32}, 3)};
  const auto layer = [&](const Ops& ops, const Tensor& x, int64_t batch) {
    Tensors heads;
    for (const Tensor& weight : weights)
      heads.push_back(ops("matmul", {x, weight}).reshape({batch, -1, 4, 8}).permute({0, 2, 1, 3}));
    const Tensor merged =
        ops("copy", {ops("attention", heads).permute({0, 2, 1, 3})}).reshape({batch, -1, 32});
    return Tensors{ops("add", {x, ops("matmul", {merged, weights[0]})})};
  };
  const Graph graph;
  const Tensor x = varying_input(graph, {1, 1, 32}, {"batch", "length"});
  const Plan plan = graph.output(layer(graph.ops(), x, size_of(graph, "batch"))).compile();
  for (const Shape& shape : {Shape{1, 1, 32}, {1, 9, 32}, {3, 1, 32}, {2, 70, 32}}) {
    const Tensor input = noise(shape);
    CHECK(steps_of(plan, {input}, layer(Ops(), input, shape[0])) ==
          Steps{"matmul + matmul + matmul", "attention", "matmul + add"});
  }
}

TEST_CASE("images are channels-last between convs, but for those that a reduction reads", "[bits]") {
  const Tensors inputs = {noise({2, 8, 6, 6})};
  const Function pooled = [](const Ops& ops, const Tensors& in) {
    const Layers layers{ops};
    return Tensors{layers.conv(ops("max_pool", {layers.conv(in[0])}, {int_attr("kernel", 2)}))};
  };
  CHECK(steps_of(inputs, pooled) == Steps{"conv", "max_pool", "conv"});
  CHECK(mentions(compiled(inputs, pooled).dot(), "channels-last") == 2);

  const auto mean = [](const Ops& ops, const Tensor& x) {
    return ops("mean", {x}, {list_attr("axes", {2, 3}), bool_attr("keepdims", true)});
  };
  const Function averaged = [&](const Ops& ops, const Tensors& in) {
    return Tensors{mean(ops, Layers{ops}.conv(in[0]))};
  };
  CHECK(steps_of(inputs, averaged) == Steps{"conv", "mean"});
  CHECK(mentions(compiled(inputs, averaged).dot(), "channels-last") == 0);

  const Function excited = [&](const Ops& ops, const Tensors& in) {
    const Layers layers{ops};
    const Tensor x = layers.conv(in[0]);
    return Tensors{layers.conv(ops("multiply", {x, mean(ops, x)}))};
  };
  CHECK(steps_of(inputs, excited) == Steps{"conv", "copy + mean", "multiply", "conv"});
  CHECK(mentions(compiled(inputs, excited).dot(), "channels-last") == 3);
}

TEST_CASE("commands on constants run once, and their results get derived forms", "[bits]") {
  const Tensor weight = constant(noise({256, 128}));
  const Tensors inputs = {noise({4, 128})};
  const auto scaled_by = [](const Tensor& matrix, const Tensor& scale) -> Function {
    return [=](const Ops& ops, const Tensors& in) {
      const Tensor factor =
          ops("multiply", {ops("copy", {matrix.permute({1, 0})}), in.size() > 1 ? in[1] : scale});
      return Tensors{ops("matmul", {in[0], factor.slice(1, 8, 256)})};
    };
  };
  const Function layer = scaled_by(weight, number(0.5));
  const Plan plan = compiled(inputs, layer);
  const int64_t bytes = weight.count() * 4;
  CHECK(usage_of(plan).derived_bytes == bytes);

  // Whichever comes first folds, and the others wait for it.
  std::vector<Tensors> found(4);
  std::vector<std::thread> threads;
  threads.reserve(found.size());
  for (Tensors& results : found) threads.emplace_back([&] { results = plan.run(inputs); });
  for (std::thread& thread : threads) thread.join();
  for (const Tensors& results : found) check_same_bits(results, layer(Ops(), inputs));
  CHECK(steps_of(plan, inputs, found[0]) == Steps{"matmul"});
  CHECK(usage_of(plan).derived_bytes > bytes);

  CHECK(compiled(inputs, layer, Fusion::Off).info().step_count == 3);
  CHECK(steps_of(inputs, scaled_by(noise({256, 128}), number(0.5))) == Steps{"copy + multiply", "matmul"});
  const Graph graph;
  const Plan varying =
      graph.output(layer(graph.ops(), {graph.input(inputs[0]), graph.scalar(number(1))})).compile();
  CHECK(steps_of(varying, {inputs[0], number(0.5)}, found[0]) == Steps{"multiply", "matmul"});
}

TEST_CASE("what would take much memory, or is random, is not folded", "[bits]") {
  const Tensor table = constant(noise({500, 64}));
  const Tensor column = constant(noise({500, 1}));
  const Tensors inputs = {noise({500, 64}), Tensor::of<int64_t>({2}, {3, 400})};
  const auto folded_bytes = [&](const Function& function) {
    const Plan plan = compiled(inputs, function);
    const int64_t bytes = usage_of(plan).derived_bytes;
    check_same_bits(plan.run(inputs), function(Ops(), inputs));
    return bytes;
  };
  CHECK(folded_bytes([&](const Ops& ops, const Tensors& in) {
          return Tensors{ops("take", {ops("exp", {ops("sin", {table})}), in[1]}, {int_attr("axis", 0)})};
        }) == 0);
  CHECK(folded_bytes([&](const Ops& ops, const Tensors& in) {
          return Tensors{ops("add", {in[0], ops("sin", {column.broadcast({500, 64})})})};
        }) == 0);
  CHECK(folded_bytes([&](const Ops& ops, const Tensors& in) {
          return Tensors{ops("add", {in[0], ops("dropout", {table}, {int_attr("seed", 1)})})};
        }) == 0);
  const Function multiples = [&](const Ops& ops, const Tensors& in) {
    Tensor x = in[0];
    for (int i = 0; i < 10; ++i) x = ops("maximum", {x, ops("multiply", {table, number(i)})});
    return Tensors{x};
  };
  CHECK(folded_bytes(multiples) == 2 * table.count() * 4);
}

TEST_CASE("a folded command that refuses its data fails each run, by its number") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = graph.input(noise({1}));
  const Tensor picked =
      ops("take", {constant(noise({4})), constant(Tensor::of<int64_t>({1}, {9}))}, {int_attr("axis", 0)});
  const Plan plan = graph.output({ops("add", {x, picked})}).compile();
  CHECK(plan.info().step_count == 1);
  for (int i = 0; i < 2; ++i)
    CHECK_THROWS_WITH(plan.run({noise({1})}), Catch::Matchers::StartsWith("command 0, take: "));
}

TEST_CASE("trades reach a lone product, and unknown ones are refused") {
  const Graph graph;
  graph.output({graph.ops()("matmul", {graph.input(noise({4, 16})), noise({16, 16})})});
  CHECK(mentions(graph.compile().dot(), "fused") == 0);
  for (const Fusion fusion : {Fusion::On, Fusion::Off})
    CHECK(mentions(graph.compile(fusion, {}, TOPS_TRADE_WINOGRAD).dot(), "fused") == 1);
  CHECK_THROWS_WITH(graph.compile(Fusion::On, {}, 17),
                    Catch::Matchers::ContainsSubstring("the bits 16 are no tops_trade"));

  // The struct of a caller from before the field ends before it.
  const tops_compile_options options = {offsetof(tops_compile_options, trades), 0, UINT32_MAX};
  tops_plan* plan = nullptr;
  check(tops_graph_compile(graph.get(), nullptr, &options, &plan));
  CHECK(mentions(Plan(plan).dot(), "fused") == 0);
}

}  // namespace tops::test
