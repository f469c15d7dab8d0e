// What is fused, and what is not.
#include "graph/programs.h"

namespace tops::test {
namespace {

using Function = std::function<Tensor(const Ops&, const Tensors&)>;

// Checks the bits against the eager ones too.
tops_plan_info compiled(const Tensors& inputs, const Function& function) {
  const Graph graph;
  const Plan plan = graph.output({function(graph.ops(), graph.inputs(inputs))}).compile();
  CHECK((bits_of(plan.run(inputs)[0]) == bits_of(function(Ops(), inputs))));
  return plan.info();
}

Tensor noise(const Shape& shape, uint64_t seed = 0) { return random_tensor(TOPS_FLOAT32, shape, seed); }

}  // namespace

TEST_CASE("comparing bits passes over nothing but the difference between two NaNs") {
  const auto single = [](uint32_t bits) { return bits_of(Tensor::of<uint32_t>({1}, {bits}, TOPS_FLOAT32)); };
  CHECK(single(0x7fc00000) == single(0xff800001));
  CHECK(single(0x7fc00000) != single(0x7f800000));
  CHECK(single(0x7f800000) != single(0xff800000));
  CHECK(single(0) != single(0x80000000));
  CHECK(single(0x3f800000) != single(0x3f800001));
}

TEST_CASE("a chain with a cast, a broadcast and a comparison is one step, with no tensor between", "[bits]") {
  NEEDS_DTYPE(TOPS_UINT8);
  const Tensors inputs = {random_tensor(TOPS_UINT8, {300, 1001}, 1), noise({1001}), noise({300, 1})};
  const tops_plan_info info = compiled(inputs, [](const Ops& ops, const Tensors& in) {
    const Tensor x = ops("add", {ops("cast", {in[0]}, {dtype_attr("dtype", TOPS_FLOAT32)}), in[1]});
    return ops("where", {ops("greater", {x, in[2]}), ops("exp", {x}), number(0)});
  });
  CHECK(info.command_count == 5);
  CHECK(info.step_count == 1);
  CHECK(info.peak_bytes < inputs[0].count() / 10);
}

TEST_CASE("a chain may end in any reduction, along any axes", "[bits]") {
  const Tensors inputs = {noise({37, 3, 2100}), noise({3, 1}, 1), noise({2100, 3, 37}, 2).permute({2, 1, 0})};
  for (const char* op :
       {"sum", "mean", "prod", "max", "min", "var", "std", "logsumexp", "entropy", "argmax"}) {
    for (const Shape& axes : std::vector<Shape>{{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}}) {
      CAPTURE(op, axes);
      const tops_attr along = op[0] == 'a' ? int_attr("axis", axes[0]) : list_attr("axes", axes);
      const tops_plan_info info = compiled(inputs, [&](const Ops& ops, const Tensors& in) {
        return ops(op, {ops("abs", {ops("add", {ops("multiply", {in[0], in[1]}), in[2]})})}, {along});
      });
      CHECK(info.step_count == 1);
    }
  }
}

TEST_CASE("a reduction across short rows reads memory, and the chain before it stays fused", "[bits]") {
  const auto steps_along = [](int64_t axis) {
    return compiled({noise({5000, 3})},
                    [&](const Ops& ops, const Tensors& in) {
                      return ops("sum", {ops("square", {ops("sin", {in[0]})})}, {int_attr("axes", axis)});
                    })
        .step_count;
  };
  CHECK(steps_along(0) == 2);
  CHECK(steps_along(1) == 1);
}

TEST_CASE("chains too big for the caches have the eager bits", "[bits]") {
  const Tensor x = noise({7, 1'000'003});
  for (const char* last : {"negative", "signbit", "sum"}) {
    const tops_plan_info info = compiled({x, x.flip(0)}, [&](const Ops& ops, const Tensors& in) {
      return ops(last, {ops("multiply", {ops("subtract", {in[0], in[1]}), number(3)})});
    });
    CHECK(info.step_count == 1);
  }
}

TEST_CASE("a chain is cut at its limits, and where a result is needed elsewhere") {
  const auto steps_for = [](int links, const char* op, bool with_scalars) {
    return compiled({noise({100})},
                    [&](const Ops& ops, const Tensors& in) {
                      Tensor x = in[0];
                      for (int i = 0; i < links; ++i)
                        x = with_scalars ? ops(op, {x, number(i)}) : ops(op, {x});
                      return x;
                    })
        .step_count;
  };
  CHECK(steps_for(24, "sin", false) == 1);
  CHECK(steps_for(26, "sin", false) == 2);
  CHECK(steps_for(16, "add", true) == 1);
  CHECK(steps_for(18, "add", true) == 2);

  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor shared = ops("sin", {ops("abs", {graph.input(noise({100}))})});
  graph.output({ops("abs", {ops("cos", {shared})}), ops("softmax", {shared})});
  CHECK(graph.compile().info().step_count == 3);
  CHECK(graph.compile(Fusion::Off).info().step_count == 5);
}

TEST_CASE("as many results as a chain has links can be alive at once", "[bits]") {
  NEEDS_DTYPE(TOPS_INT64);
  const Tensors inputs = {random_tensor(TOPS_INT64, {3000}, 1), noise({3000})};
  const tops_plan_info info = compiled(inputs, [](const Ops& ops, const Tensors& in) {
    Tensors terms;
    for (int i = 0; i < 12; ++i) terms.push_back(ops(i % 2 == 0 ? "isclose" : "less", {in[0], in[1]}));
    Tensor total = terms[0];
    for (int i = 1; i < 12; ++i) total = ops(i % 3 == 0 ? "logical_xor" : "logical_or", {total, terms[i]});
    return total;
  });
  CHECK(info.step_count == 1);
}

TEST_CASE("a smaller operand's commands are not repeated along the broadcast") {
  const tops_plan_info info = compiled({noise({50, 40}), noise({40})}, [](const Ops& ops, const Tensors& in) {
    return ops("abs", {ops("multiply", {in[0], ops("exp", {ops("negative", {in[1]})})})});
  });
  CHECK(info.step_count == 2);
}

TEST_CASE("a backward pass is fused too") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = graph.input(noise({1000}));
  graph.output(graph.grad(ops("sum", {ops("multiply", {ops("tanh", {x}), ops("sin", {x})})}), {x}));
  const Plan plan = graph.compile();
  CAPTURE(plan.dot());
  CHECK(plan.info().step_count == 2);  // the seed, and the rest
}

TEST_CASE("a command that names another backend stays on it") {
  const Graph graph;
  const Tensor x = graph.ops()("abs", {graph.input(noise({8}))});
  graph.output(graph.ops().all(Command("abs", {}, "probe-low"), {x}));
  CHECK_REFUSED(graph.compile(), UNSUPPORTED, "command 1, abs", "probe-low");

  const Graph layer;
  const Tensor product = layer.ops()("matmul", layer.inputs({noise({8, 8}), noise({8, 8})}));
  layer.output(layer.ops().all(Command("abs", {}, "probe-low"), {product}));
  CHECK_REFUSED(layer.compile(), UNSUPPORTED, "command 1, abs", "probe-low");
}

TEST_CASE("no caller can name the op of a fused step") {
  CHECK_REFUSED(Command("tops.chain"), NOT_FOUND, "tops.chain");
  CHECK_REFUSED(Command("tops.product"), NOT_FOUND, "tops.product");
}

}  // namespace tops::test
