// Random graphs against eager execution, and against finite differences.
#include <cmath>

#include "graph/programs.h"

namespace tops::test {
namespace {

std::vector<tops_dtype> enabled_types() {
  std::vector<tops_dtype> dtypes = {TOPS_FLOAT32};
  for (tops_dtype dtype = TOPS_BOOL; dtype <= TOPS_FLOAT64; ++dtype) {
    if (tops_dtype_enabled(dtype) != 0) dtypes.push_back(dtype);
  }
  return dtypes;
}

void check_same_bits(const Tensors& found, const Tensors& expected) {
  REQUIRE(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    CAPTURE(i);
    CHECK((bits_of(found[i]) == bits_of(expected[i])));
  }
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

    // The five-point rule errs by h^4 times the fifth derivative.
    constexpr double kStep = 1e-4;
    for (size_t input = 0; input < by.size(); ++input) {
      for (int64_t i = 0; i < inputs[input].count(); ++i) {
        double& element = inputs[input].data<double>()[i];
        const double original = element;
        const auto at = [&](double steps) {
          element = original + steps * kStep;
          return *smooth_program(Ops(), inputs, seed).data<double>();
        };
        const double slope = (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * kStep);
        element = original;
        CAPTURE(input, i, slope);
        CHECK(std::abs(found[input].data<double>()[i] - slope) <= 1e-7 * (1 + std::abs(slope)));
      }
    }
  }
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
