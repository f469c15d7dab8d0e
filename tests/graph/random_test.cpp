// Random graphs against eager execution, and against finite differences.
#include "graph/differences.h"
#include "graph/programs.h"
#include "graph/varying.h"

namespace tops::test {
namespace {

std::vector<tops_dtype> enabled_types() {
  std::vector<tops_dtype> dtypes = {TOPS_FLOAT32};
  for (tops_dtype dtype = TOPS_BOOL; dtype <= TOPS_FLOAT64; ++dtype) {
    if (tops_dtype_enabled(dtype) != 0) dtypes.push_back(dtype);
  }
  return dtypes;
}

}  // namespace

TEST_CASE("a random graph has the bits of its commands run one by one", "[bits]") {
  const std::vector<Shape> shapes = {{1, 1, 1},    {3, 5, 7},    {2, 3, 64},   {5, 67, 3},
                                     {70, 2, 131}, {1, 9, 4099}, {33, 70, 65}, {4, 0, 3}};
  const Stream threads(3);
  int64_t commands = 0;
  int64_t steps = 0;
  for (uint64_t seed = 0; seed < 1200; ++seed) {
    const Shape& shape = shapes[seed % (seed % 5 == 0 ? shapes.size() : 4)];
    const Tensors inputs = random_inputs(enabled_types(), shape, seed);
    const Trace eager = any_program(Ops(), inputs, seed);
    const Graph graph;
    const Trace recorded = any_program(graph.ops(), graph.inputs(inputs), seed);
    const Plan plan = graph.output(recorded.results).compile(Fusion::On, threads);
    CAPTURE(seed, plan.dot());
    CHECK(recorded.refusals == eager.refusals);
    check_same_bits(plan.run(inputs), eager.results);
    check_same_bits(plan.run(inputs), eager.results);
    commands += plan.info().command_count;
    steps += plan.info().step_count;
  }
  CAPTURE(commands, steps);
  CHECK(3 * steps < 2 * commands);  // or this would say little of fusion
}

TEST_CASE("a random graph's gradients are its finite differences, fused or not", "[bits]") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Shape shape = {3, 4};
  for (uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Tensors inputs;
    for (uint64_t i = 0; i < 3; ++i) inputs.push_back(random_tensor(TOPS_FLOAT64, shape, 3 * seed + i));
    const Graph graph;
    const Tensors symbols = {graph.input(inputs[0]), graph.bind(inputs[1]), graph.input(inputs[2])};
    const Tensor loss = smooth_program(graph.ops(), symbols, seed);
    const Tensors by(symbols.begin(), symbols.begin() + 1 + static_cast<int>(seed % 3));
    graph.output(graph.grad(loss, by)).output({loss});
    const Tensors found = graph.compile().run({inputs[0], inputs[2]});
    check_same_bits(found, graph.compile(Fusion::Off).run({inputs[0], inputs[2]}));
    check_same_bits({found.back()}, {smooth_program(Ops(), inputs, seed)});

    for (size_t input = 0; input < by.size(); ++input) {
      CAPTURE(input);
      check_differences(found[input], inputs[input],
                        [&] { return *smooth_program(Ops(), inputs, seed).data<double>(); });
    }
  }
}

TEST_CASE("a random graph that overwrites its results has the eager bits", "[bits]") {
  const std::vector<Shape> shapes = {{1, 1, 1}, {3, 5, 7}, {2, 3, 64}, {5, 67, 3}, {4, 0, 3}};
  for (uint64_t seed = 0; seed < 600; ++seed) {
    const Tensors inputs =
        random_inputs(seed % 2 == 0 ? enabled_types() : std::vector<tops_dtype>{TOPS_FLOAT32},
                      shapes[seed % shapes.size()], seed);
    const Trace eager = any_program(Ops(), inputs, seed, Overwrites::Yes);
    const Graph graph;
    const Trace recorded = any_program(graph.ops(), graph.inputs(inputs), seed, Overwrites::Yes);
    const Plan plan = graph.output(recorded.results).compile();
    CAPTURE(seed, plan.dot());
    CHECK(recorded.refusals == eager.refusals);
    check_same_bits(plan.run(inputs), eager.results);
  }
}

TEST_CASE("two orders of gradients pass random writes and checkpoints, at any size", "[bits]") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  for (uint64_t seed = 0; seed < 240; ++seed) {
    CAPTURE(seed);
    const int64_t rows = seed % 5 == 0 ? 1 : 2;
    Tensors inputs;
    for (uint64_t i = 0; i < 4; ++i) inputs.push_back(random_tensor(TOPS_FLOAT64, {rows, 4}, 4 * seed + i));
    const Tensors variables(inputs.begin(), inputs.begin() + 2);
    // Plans for the first order and for both. The last two inputs weigh the first gradients.
    const auto plans_for = [&](bool has_checkpoints) {
      const Graph graph;
      const bool varies = seed % 2 == 0;
      Tensors symbols;
      for (const Tensor& x : inputs) {
        const Shape example = {seed % 4 == 0 ? 1 : 3, 4};
        symbols.push_back(varies ? named(graph, graph.input(Tensor::shape_only(x.dtype(), example)), {"rows"})
                                 : graph.input(x));
      }
      const Tensors by(symbols.begin(), symbols.begin() + 2);
      bool is_open = false;
      const auto between = [&](int64_t chance) {
        if (!has_checkpoints || chance % (is_open ? 4 : 1) != 0) return;
        check((std::exchange(is_open, !is_open) ? tops_graph_end_checkpoint
                                                : tops_graph_begin_checkpoint)(graph.get()));
      };
      const Tensor loss =
          overwriting_program(graph.ops(), by, varies ? size_of(graph, "rows") : rows, seed, between);
      if (is_open) between(0);
      const Tensors first = graph.grad(loss, by);
      const Tensor weighed = dot(graph.ops(), first, {symbols[2], symbols[3]});
      Plan lower = graph.output({loss, weighed}).output(first).compile();
      return std::pair(std::move(lower), graph.output(graph.grad(weighed, by)).compile());
    };
    const auto plain = plans_for(false);
    const auto thrifty = plans_for(true);
    const Tensors found = plain.second.run(inputs);
    check_same_bits({found[0]}, {overwriting_program(Ops(), variables, rows, seed)});
    check_same_bits(thrifty.second.run(inputs), found);
    check_same_bits(thrifty.first.run(inputs), Tensors(found.begin(), found.begin() + 4));
    for (size_t order = 0; order < 2; ++order) {
      for (size_t i = 0; i < 2; ++i) {
        CAPTURE(order, i);
        check_differences(found[2 + 2 * order + i], inputs[i],
                          [&] { return *plain.first.run(inputs)[order].data<double>(); });
      }
    }
  }
}

TEST_CASE("a random network has the eager bits, and its gradients those of no fusion, at any size",
          "[bits]") {
  const std::vector<Shape> shapes = {{2, 6, 4, 6}, {1, 20, 8, 2}, {3, 6, 10}, {2, 8, 2, 4, 2}, {2, 18, 6, 6}};
  const std::vector<tops_dtype> dtypes = {TOPS_FLOAT32, TOPS_FLOAT32, TOPS_FLOAT32, TOPS_FLOAT32,
                                          TOPS_FLOAT32, TOPS_FLOAT64, TOPS_BFLOAT16};
  const Stream threads(2);
  int channels_last = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const Shape& shape = shapes[seed % shapes.size()];
    const tops_dtype dtype = dtypes[seed % dtypes.size()];
    if (tops_dtype_enabled(dtype) == 0) continue;
    const bool varies = seed % 3 == 0;
    const bool trains = seed % 2 == 0;
    // Where sizes vary, the second image is broadcast only in the run.
    Shape other = shape;
    other[0] = 1;
    const Tensors images = {random_tensor(dtype, shape, seed), random_tensor(dtype, other, seed + 1)};
    Tensors weights = network_weights(dtype, count_of(shape), shape[1], seed);
    for (Tensor& weight : weights)
      weight = trains ? weight : Tensor::make(tops_tensor_constant, nullptr, weight.get());

    const Graph graph;
    Shape sizes = shape;
    Tensors symbols;
    if (varies) {
      Shape example = shape;
      example[0] = seed % 4 == 0 ? 1 : 4;
      example[2] = 2;
      for (const char* batch : {"batch", "other"})
        symbols.push_back(
            named(graph, graph.input(Tensor::shape_only(dtype, example)), {batch, nullptr, "height"}));
      sizes[0] = size_of(graph, "batch");
      sizes[2] = size_of(graph, "height");
    } else {
      symbols = graph.inputs(images);
    }
    Tensors by;
    for (const Tensor& weight : weights) by.push_back(graph.bind(weight));
    const Tensors results = network_program(graph.ops(), symbols, by, sizes, seed);
    graph.output(results);
    by.pop_back();
    by.insert(by.end(), symbols.begin(), symbols.end());
    if (trains) graph.output(graph.grad(results.back(), by));

    const Plan plan = graph.compile(Fusion::On, threads);
    CAPTURE(seed, plan.dot());
    Tensors found = plan.run(images);
    if (trains) check_same_bits(found, graph.compile(Fusion::Off).run(images));
    found.resize(results.size());
    check_same_bits(found, network_program(Ops(), images, weights, shape, seed));
    channels_last += mentions(plan.dot(), "channels-last");
  }
  CHECK(channels_last > 2000);  // or this would say little of layouts
}

// Any reordering or fusion that passes a write shows as other bits.
TEST_CASE("random reads and writes of shared memory keep their order", "[bits]") {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    const auto program = [seed](const Ops& ops, const Tensors& memory) {
      uint64_t state = seed;
      const auto below = [&](size_t bound) {
        return ((state = state * 6364136223846793005U + 1) >> 33) % bound;
      };
      const auto part = [&] {
        const auto start = static_cast<int64_t>(below(3) * 4);
        return memory[below(memory.size())].slice(0, start, start + 8);
      };
      Tensors made = {ops("sin", {part()})};
      for (int step = 0; step < 12; ++step) {
        const Tensor x = below(2) == 0 ? part() : made.back();
        const Tensor y = below(2) == 0 ? part() : made[below(made.size())];
        try {
          below(3) == 0 ? ops.into(part(), "subtract", {x, y}) : made.push_back(ops("add", {x, y}));
        } catch (const Error& error) {
          if (error.code() != TOPS_ERROR_OVERLAP) throw;
        }
      }
      return made.back();
    };
    const auto fresh = [&] { return Tensors{random_tensor(TOPS_FLOAT32, {16}, seed), counting({16})}; };
    const Tensors eager = fresh();
    const Tensor expected = program(Ops(), {eager[0], eager[1], eager[1]});
    const Tensors memory = fresh();
    const Graph graph;
    graph.output({program(graph.ops(), {graph.input(memory[0]), graph.bind(memory[1]), memory[1]})});
    const Plan plan = graph.compile();
    CAPTURE(seed, plan.dot());
    check_same_bits(memory, fresh());
    check_same_bits(plan.run({memory[0]}), {expected});
    check_same_bits(memory, eager);
  }
}

}  // namespace tops::test
