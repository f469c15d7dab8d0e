// Whole plans on a GPU's stream.
#include <cmath>
#include <cstdlib>

#include "backends/gpu/graph_support.h"

namespace tops::test {
namespace {

// Each random graph compiles dozens of kernels, so an emulator runs few.
uint64_t graph_count(uint64_t usual) {
  const char* asked = std::getenv("TEST_RANDOM_GRAPHS");
  return asked != nullptr ? std::stoul(asked) : usual;
}

}  // namespace

TEST_CASE_METHOD(OnDevice, "a training step repeats, and allocates and compiles nothing") {
  const Tensors batch = {noise({16, 6}, 1).permute({1, 0}), noise({6, 4}, 2)};
  // The weights and the bias are views of one tensor, which the step overwrites.
  const auto training = [&](const Tensor& parameters, Fusion fusion) {
    const Graph graph(device());
    const Ops ops = graph.ops();
    const Tensors in = graph.inputs(batch);
    const Tensor all = graph.bind(parameters);
    const Tensor linear = ops("add", {ops("matmul", {in[0], all.slice(0, 0, 16)}), all.slice(0, 16, 17)});
    const Tensor loss =
        ops("mean", {ops("square", {ops("subtract", {ops("tanh", {linear}), in[1].flip(1)})})});
    const Tensor grad = graph.grad(loss, {all})[0];
    ops.into(all, "subtract", {all, ops("multiply", {grad, number(0.05)})});
    return graph.output({loss}).compile(fusion, stream);
  };
  const auto start = [&] { return eager("multiply", {noise({17, 4}, 3), number(0.1)}); };
  const Tensors parameters = {start(), start()};
  const Plan fused = training(parameters[0], Fusion::On);
  const Plan apart = training(parameters[1], Fusion::Off);
  CHECK(fused.info().step_count < apart.info().step_count);
  check_same_bits({parameters[0]}, {start()});

  const Tensors like = {Tensor::shape_only(TOPS_FLOAT32, {})};
  Tensors found;
  Tensors expected;
  for (int step = 0; step < 5; ++step) {
    found.push_back(run_prepared(fused, batch, like)[0]);
    expected.push_back(run_prepared(apart, batch, like)[0]);
  }
  check_same_bits(found, expected);
  check_same_bits({parameters[0]}, {parameters[1]});

  // The CPU, eagerly, with the gradient written out.
  const Ops cpu;
  const Tensor x = copy_to(nullptr, batch[0], stream);
  const Tensor target = copy_to(nullptr, batch[1], stream).flip(1);
  const Tensor all = copy_to(nullptr, start(), stream);
  stream.wait();
  const Tensor weights = all.slice(0, 0, 16);
  const Tensor bias = all.slice(0, 16, 17);
  for (const Tensor& loss : found) {
    const Tensor y = cpu("tanh", {cpu("add", {cpu("matmul", {x, weights}), bias})});
    const Tensor error = cpu("subtract", {y, target});
    CHECK(std::abs(fetch(loss, stream)[0] / values(cpu("mean", {cpu("square", {error})}))[0] - 1) < 1e-5);
    const Tensor slope = cpu("multiply", {error, cpu("one_minus", {cpu("square", {y})})});
    const Tensor change = cpu("multiply", {slope, number(0.05 * 2 / 24)});
    cpu.into(weights, "subtract", {weights, cpu("matmul", {x.permute({1, 0}), change})});
    cpu.into(bias, "subtract", {bias, cpu("sum", {change}, {int_attr("axes", 0)})});
  }
}

// Their decompositions would give the right values too, but in many more launches.
TEST_CASE_METHOD(OnDevice, "the network ops run on kernels of their own") {
  NEEDS_DTYPE(TOPS_FLOAT16);
  const auto check_launches = [&](const char* op, const Tensors& inputs, const Attrs& attrs, int64_t forward,
                                  int64_t backward) {
    CAPTURE(op);
    const Command command(op, attrs);
    Tensors outputs;
    const auto first = counts_during([&] { outputs = command.forward(inputs, {}, stream); });
    const auto second = counts_during([&] { command.backward(outputs, inputs, outputs, 1, {}, stream); });
    stream.wait();
    if (!first || !second) return;
    CHECK(first->launches == forward);
    CHECK(second->launches == backward);
  };
  const Tensor x = noise({1, 2, 4, 4});
  const Tensor weight = noise({2, 2, 2, 2}, 1, TOPS_FLOAT16);  // cuDNN leaves mixed types
  const Shape two = {2};
  check_launches("attention", {x, x, x}, {}, 1, 2);
  check_launches("conv", {x, weight}, {}, 1, 1);
  check_launches("conv_transpose", {x, weight}, {}, 1, 1);
  check_launches("max_pool", {x}, {list_attr("kernel", two)}, 1, 2);
  check_launches("average_pool", {x}, {list_attr("kernel", two)}, 1, 1);
  check_launches("upsample", {x}, {list_attr("factor", two)}, 1, 1);
  check_launches("cross_entropy", {x, x}, {string_attr("reduction", "none")}, 1, 1);
}

TEST_CASE_METHOD(OnDevice, "compiling launches nothing, and leaves nothing for a run to compile") {
  NEEDS_DTYPE(TOPS_FLOAT16);
  const Tensors inputs = {noise({1, 2, 4, 8}), noise({2, 2, 1, 1}, 1), noise({1, 2, 4, 8}, 2, TOPS_FLOAT16)};
  const auto network = [](const Ops& ops, const Tensors& in) {
    const Tensor rows = ops("conv", {in[0], in[1]}).reshape({8, 8});
    return Tensors{ops("softmax", {ops("matmul", {rows, rows})}), ops("attention", {in[2], in[2], in[2]})};
  };
  const Graph graph(device());
  const Tensors results = network(graph.ops(), graph.inputs(inputs));
  graph.output(results);
  stream.wait();
  std::optional<Plan> plan;
  const auto counts = counts_during([&] {
    plan = graph.compile(Fusion::On, stream);
    stream.wait();
  });
  if (counts) CHECK(counts->launches == 0);
  const Tensors found = run_prepared(*plan, inputs, results);  // NOLINT(bugprone-unchecked-optional-access)
  check_same_bits(found, network(eager, inputs));
}

TEST_CASE_METHOD(OnDevice, "a plan may be released before its stream has done anything") {
  const Tensor x = up(counting({3}));
  const Graph graph(device());
  graph.output({graph.ops()("subtract", {x, x})}).compile(Fusion::On, stream);
  CHECK(fetch(x, stream) == Floats{0, 1, 2});
}

TEST_CASE_METHOD(OnDevice, "a queued run outlives its plan and its tensors") {
  const Tensor result = [&] {
    const Graph graph(device());
    const Ops ops = graph.ops();
    const Tensor x = up(counting({3000}));
    const Tensor sum = ops("subtract", {graph.input(x), up(filled({3000}, 2))});
    const Plan plan = graph.output({ops("subtract", {sum, sum.flip(0)})}).compile(Fusion::On, stream);
    return plan.run({x})[0];
  }();
  Floats expected(3000);
  for (size_t n = 0; n < expected.size(); ++n) expected[n] = 2 * static_cast<float>(n) - 2999;
  CHECK(fetch(result, stream) == expected);
}

TEST_CASE_METHOD(OnDevice,
                 "a run's index out of range is reported at the next wait, and compiling hides none") {
  NEEDS_DTYPE(TOPS_INT64);
  const auto index = [&](int64_t place) { return up(Tensor::of<int64_t>({1}, {place})); };
  const Graph graph(device());
  graph.output({graph.ops()("take", {up(counting({4})), graph.input(index(0))})});
  const Plan plan = graph.compile(Fusion::On, stream);
  plan.run({index(9)});
  graph.compile(Fusion::On, stream);
  CHECK_REFUSED(stream.wait(), ARGUMENT, "out of range");
  CHECK(fetch(plan.run({index(2)})[0], stream) == Floats{2});
}

TEST_CASE_METHOD(OnDevice, "a random graph has the bits of its commands run one by one", "[random]") {
  std::vector<tops_dtype> dtypes = {TOPS_FLOAT32};
  for (tops_dtype dtype = TOPS_BOOL; dtype <= TOPS_FLOAT64; ++dtype) {
    if (tops_dtype_enabled(dtype) != 0 && (dtype != TOPS_FLOAT64 || device_type() != "metal"))
      dtypes.push_back(dtype);
  }
  int64_t saved = 0;
  for (uint64_t seed = 0; seed < graph_count(3); ++seed) {
    const Tensors inputs = random_inputs(dtypes, {3, 5, 7}, seed, [&](const Tensor& x) { return up(x); });
    const Graph graph(device());
    const Trace recorded = any_program(graph.ops(), graph.inputs(inputs), seed);
    const Plan plan = graph.output(recorded.results).compile(Fusion::On, stream);
    CAPTURE(seed, plan.dot());
    const Tensors found = run_prepared(plan, inputs, recorded.results);
    const Trace expected = any_program(eager, inputs, seed);
    CHECK(recorded.refusals == expected.refusals);
    check_same_bits(found, expected.results);
    saved += plan.info().command_count - plan.info().step_count;
  }
  CHECK(saved > 0);  // or this would say nothing of fusion
}

TEST_CASE_METHOD(OnDevice, "a random graph's gradients have the same bits fused or not", "[random]") {
  for (uint64_t seed = 0; seed < graph_count(1); ++seed) {
    CAPTURE(seed);
    const Tensors inputs = {noise({3, 4}, 2 * seed), noise({3, 4}, 2 * seed + 1)};
    const Graph graph(device());
    const Tensors symbols = {graph.input(inputs[0]), graph.bind(inputs[1])};
    graph.output(graph.grad(smooth_program(graph.ops(), symbols, seed), symbols));
    const auto gradients = [&](Fusion fusion) {
      return run_prepared(graph.compile(fusion, stream), {inputs[0]}, inputs);
    };
    check_same_bits(gradients(Fusion::On), gradients(Fusion::Off));
  }
}

}  // namespace tops::test
