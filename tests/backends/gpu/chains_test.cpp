// Fused chains, against the same commands run one by one on the same device.
#include "backends/gpu/graph_support.h"

namespace tops::test {
namespace {

using Function = std::function<Tensor(const Ops&, const Tensors&)>;

class Chains : public OnDevice {
 public:
  Plan compile(const Tensors& inputs, const Function& function) const {
    const Graph graph(device());
    return graph.output({function(graph.ops(), graph.inputs(inputs))}).compile(Fusion::On, stream);
  }

  void check_fused(const Tensors& inputs, const Function& function, int64_t launches = 1) const {
    const Plan plan = compile(inputs, function);
    CHECK(plan.info().step_count == 1);
    CHECK(plan.info().command_count > 1);
    const Tensor like = function(Graph(device()).ops(), inputs);
    const Tensors found = run_prepared(plan, inputs, {like}, launches);
    check_same_bits(found, {function(eager, inputs)});
  }
};

Tensor cast(const Ops& ops, const Tensor& x, tops_dtype dtype, bool saturate = false) {
  return ops("cast", {x}, {dtype_attr("dtype", dtype), bool_attr("saturate", saturate)});
}

Tensor masked(const Ops& ops, const Tensors& in) {
  const Tensor x = ops("add", {cast(ops, in[0], TOPS_FLOAT32), in[1]});
  return ops("where", {ops("greater", {x, in[2]}), ops("exp", {x}), number(0)});
}

Tensor product_less_one(const Ops& ops, const Tensors& in) {
  return ops("subtract", {ops("multiply", {in[0], in[1]}), number(1)});
}

Function reduced(const char* op, const Shape& axes, const Function& chain = product_less_one) {
  return [=](const Ops& ops, const Tensors& in) {
    const bool is_place = std::string_view(op).starts_with("arg");
    const Attrs along =
        axes.empty() ? Attrs{} : Attrs{is_place ? int_attr("axis", axes[0]) : list_attr("axes", axes)};
    return ops(op, {chain(ops, in)}, along);
  };
}

}  // namespace

TEST_CASE_METHOD(Chains, "a chain with a cast, a broadcast and a comparison is one launch") {
  NEEDS_DTYPE(TOPS_UINT8);
  check_fused({noise({30, 101}, 1, TOPS_UINT8), noise({101}), noise({30, 1})}, masked);
  check_fused({noise({101, 30}, 1, TOPS_UINT8).permute({1, 0}), noise({202}).slice(0, 1, 202, 2),
               noise({30, 101}).flip(1)},
              masked);
  check_fused({noise({}, 1, TOPS_UINT8), noise({}), noise({}, 2)}, masked);
}

TEST_CASE_METHOD(Chains, "each run's scalars and seed reach the device") {
  const Tensor x = noise({300});
  const auto scaled = [&](const Ops& ops, const Tensor& factor) {
    return ops("negative", {ops("multiply", {x, factor})});
  };
  const Graph graph(device());
  const Tensor chain = scaled(graph.ops(), graph.scalar(number(1)));
  check(tops_graph_set_seed(graph.get(), graph.scalar(Tensor::scalar_int(0)).get(), nullptr));
  const Plan plan =
      graph.output({graph.ops()("dropout", {chain}, {int_attr("seed", 0)})}).compile(Fusion::On, stream);
  CHECK(plan.info().step_count == 2);
  for (const int run : {2, 3}) {
    check_same_bits(plan.run({number(0.1 * run), Tensor::scalar_int(run)}),
                    {eager("dropout", {scaled(eager, number(0.1 * run))}, {int_attr("seed", run)})});
  }
}

TEST_CASE_METHOD(Chains, "each link rounds to its own type") {
  for (const tops_dtype dtype : {TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_INT8, TOPS_INT64, TOPS_FLOAT8_E4M3FN})
    NEEDS_DTYPE(dtype);
  const Tensors inputs = {noise({2000}, 1, TOPS_FLOAT16), noise({2000}, 2, TOPS_BFLOAT16),
                          noise({2000}, 3, TOPS_INT64)};
  check_fused(inputs, [](const Ops& ops, const Tensors& in) {
    const Tensor half = ops("multiply", {ops("multiply", {in[0], in[0]}), number(70.1)});
    const Tensor saturated = cast(ops, half, TOPS_INT8, true);
    const Tensor wrapped = ops("multiply", {saturated, Tensor::scalar_int(3)});
    const Tensor brain = ops("add", {ops("multiply", {in[1], in[1]}), cast(ops, wrapped, TOPS_BFLOAT16)});
    const Tensor coarse = cast(ops, cast(ops, half, TOPS_FLOAT8_E4M3FN), TOPS_FLOAT32);
    return ops("where", {ops("greater", {in[2], ops("copy", {in[1]})}), brain, coarse});
  });
}

TEST_CASE_METHOD(Chains, "a chain's numbers are arguments, and its choices are kernels of their own") {
  const Tensors inputs = {noise({500})};
  const auto with = [](double value, const char* approximate) {
    return [=](const Ops& ops, const Tensors& in) {
      const Tensor x =
          ops("leaky_relu", {ops("clip", {in[0], {}, number(value)})}, {float_attr("negative_slope", value)});
      return ops("gelu", {x}, {string_attr("approximate", approximate)});
    };
  };
  const auto first = counts_during([&] { check_fused(inputs, with(0.3, "none")); });
  const auto second = counts_during([&] { check_fused(inputs, with(1.5, "none")); });
  if (first && second) {
    CHECK(first->compilations > 0);
    CHECK(second->compilations == 0);
  }
  check_fused(inputs, with(1.5, "tanh"));
}

TEST_CASE_METHOD(Chains, "a chain may have its most inputs, links and constants") {
  Tensors inputs;
  for (int n = 0; n < 8; ++n) inputs.push_back(noise({3, 1100}, n));
  const auto total = [](const Ops& ops, const Tensors& in) {
    Tensor x = in[0];
    for (size_t n = 1; n < in.size(); ++n) x = ops("subtract", {in[n], x});
    return x;
  };
  check_fused(inputs, [&](const Ops& ops, const Tensors& in) {
    Tensor x = total(ops, in);
    for (int n = 0; n < 16; ++n) x = ops("subtract", {x, number(0.1 * n)});
    return ops("nan_to_num", {x});
  });
  check_fused({inputs[0]}, [&](const Ops& ops, const Tensors& in) {
    Tensor x = ops("exp", {ops("exp", {ops("exp", {in[0]})})});
    for (int n = 0; n < 21; ++n) x = ops("nan_to_num", {x}, {float_attr("posinf", n)});
    return x;
  });
  // Each of var's two passes leaves parts to merge, so every buffer is in use.
  inputs.resize(6);
  const auto launches = counts_during([&] { reduced("var", {1})(eager, inputs); });
  check_fused(inputs, reduced("var", {1}, total), launches ? launches->launches - 2 : 0);
}

TEST_CASE_METHOD(Chains, "a chain may end in any reduction") {
  const Tensors inputs = {noise({7, 3, 21}), noise({21, 1, 7}, 1).permute({2, 1, 0})};
  for (const Shape& axes : std::vector<Shape>{{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {}}) {
    CAPTURE(axes);
    check_fused(inputs, reduced("sum", axes));
  }
  check_fused(inputs, reduced("mean", {2}));
  check_fused(inputs, reduced("prod", {0}));
  check_fused(inputs, reduced("max", {0, 2}));
  check_fused(inputs, reduced("argmin", {1}));
  check_fused(inputs, reduced("argmax", {}));
  check_fused(inputs, reduced("logsumexp", {2}), 2);  // the first finds the greatest
  check_fused(inputs,
              reduced("sum", {2}, [](const Ops& ops, const Tensors& in) { return ops("greater", in); }));
}

TEST_CASE_METHOD(Chains, "chains on empty tensors launch only what has a result") {
  const Tensors inputs = {noise({4, 0, 3}), noise({3})};
  const Tensors nothing = {product_less_one(eager, inputs)};
  check_same_bits(run_prepared(compile(inputs, product_less_one), inputs, nothing, 0), nothing);
  const Tensors zeros = {up(filled({4, 3}, 0))};
  check_same_bits(run_prepared(compile(inputs, reduced("sum", {1})), inputs, zeros, 1), zeros);
}

TEST_CASE_METHOD(Chains, "float64 inside a chain is taken where it is taken alone") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Tensors inputs = {noise({100})};
  const auto widened = [](const Ops& ops, const Tensors& in) {
    return cast(ops, ops("multiply", {cast(ops, in[0], TOPS_FLOAT64), number(0.1)}), TOPS_FLOAT32);
  };
  if (device_type() != "metal") return check_fused(inputs, widened);
  CHECK_REFUSED(compile(inputs, widened), UNSUPPORTED, "command 0, cast", "Metal has no float64");
}

TEST_CASE_METHOD(Chains, "large chains, in packs, strided and in tiles", "[large]") {
  NEEDS_DTYPE(TOPS_FLOAT16);
  const auto half = [&](const Shape& shape) { return noise(shape, 1, TOPS_FLOAT16); };
  check_fused({noise({33'001}), half({33'001})}, product_less_one);
  check_fused({noise({260, 264}).slice(1, 1, 264, 2).flip(0), half({260, 1})}, product_less_one);
  check_fused({noise({201, 167}), half({167, 201}).permute({1, 0})}, product_less_one);
}

TEST_CASE_METHOD(Chains, "large chains that end in a reduction", "[large]") {
  NEEDS_DTYPE(TOPS_FLOAT16);
  const auto half = [&](const Shape& shape) { return noise(shape, 1, TOPS_FLOAT16); };
  check_fused({noise({260, 132}), half({132})}, reduced("sum", {1}));
  check_fused({noise({260, 132}), half({132})}, reduced("sum", {0}), 2);
  // The reduction takes four elements at a time, and they straddle the rows.
  check_fused({noise({260, 131}), half({131})}, reduced("sum", {}), 2);
}

}  // namespace tops::test
