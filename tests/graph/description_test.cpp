// What a plan tells of its inputs and outputs, and of a run.
#include <nlohmann/json.hpp>

#include "graph/varying.h"

namespace tops::test {

using namespace std::string_literals;

TEST_CASE("a plan describes its inputs and outputs") {
  const Graph graph;
  const Tensor x = varying_input(graph, {2, 3}, {"batch"});
  const Tensor state = graph.input(counting({3, 2}).permute({1, 0}));
  graph.ops().into(state, "multiply", {state, graph.scalar(number(2))});
  graph.output({named(graph, x.permute({1, 0}), {nullptr, "batch"}), graph.ops()("sum", {state})});
  check(tops_graph_name_input(graph.get(), 0, "rows"));
  check(tops_graph_name_output(graph.get(), 1, "total"));
  const Plan plan = graph.compile();

  const auto text_of = [](const tops_value_info* info) {
    std::string text =
        info->name + " "s + (info->kind == TOPS_KIND_SCALAR ? "scalar " : "") + tops_dtype_name(info->dtype);
    for (int axis = 0; axis < info->rank; ++axis)
      text += " "s + info->axis_names[axis] + std::to_string(info->shape[axis]) + ":" +
              std::to_string(info->strides[axis]);
    return text + (info->varies != 0 ? " varies" : "") + (info->is_written != 0 ? " written" : "");
  };
  CHECK(text_of(tops_plan_input(plan.get(), 0)) == "rows float32 batch2:3 3:1 varies");
  CHECK(text_of(tops_plan_input(plan.get(), 1)) == " float32 2:1 3:2 written");
  CHECK(text_of(tops_plan_input(plan.get(), 2)) == " scalar float64");
  CHECK(text_of(tops_plan_output(plan.get(), 0)) == " float32 3:2 batch2:1 varies written");
  CHECK(text_of(tops_plan_output(plan.get(), 1)) == "total float32 written");
  CHECK(tops_plan_input(plan.get(), 3) == nullptr);
  CHECK(tops_plan_output(nullptr, 0) == nullptr);
}

TEST_CASE("a plan counts the derived forms of its constants once") {
  const Tensor weights = Tensor::make(tops_tensor_constant, nullptr, filled({256, 256}, 1).get());
  const Graph graph;
  const Tensor x = graph.input(filled({16, 256}, 1));
  const Plan plan =
      graph.output({graph.ops()("matmul", {x, weights}), graph.ops()("matmul", {x, graph.bind(weights)})})
          .compile();
  CHECK(usage_of(plan).derived_bytes == 0);
  plan.run({filled({16, 256}, 1)});
  CHECK(usage_of(plan).derived_bytes > 0);
  CHECK(usage_of(plan).derived_bytes == tops_tensor_derived_bytes(weights.get()));
}

TEST_CASE("a constant that is an input has its derived forms too") {
  const Tensor weights = Tensor::make(tops_tensor_constant, nullptr, filled({256, 256}, 1).get());
  const Graph graph;
  const Tensor product = graph.ops()("matmul", {filled({16, 256}, 1), graph.input(weights).permute({1, 0})});
  const Plan plan = graph.output({product}).compile();
  CHECK(values(plan.run({weights})[0])[0] == 256);
  CHECK(tops_tensor_derived_bytes(weights.get()) > 0);
  CHECK(values(plan.run({filled({256, 256}, 2)})[0])[0] == 512);
}

TEST_CASE("a profile has each step, as a list, a table and a trace") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor product = ops("matmul", {varying_input(graph, {1, 3}, {"rows"}), counting({3, 4})});
  // A view keeps the chain from becoming the product's epilogue.
  graph.output({ops("relu", {ops("add", {graph.detach(product), number(1)})})});
  const Tensor x = counting({2, 3});
  const tops_tensor* input = x.get();
  Tensor result;
  tops_profile* made = nullptr;
  check(tops_plan_profile(graph.compile().get(), &input, 1, result.slot(), 1, &made));
  const Owned<tops_profile, tops_profile_release> profile(made);
  CHECK(values(result)[0] == 21);

  REQUIRE(tops_profile_step_count(made) == 2);
  const tops_step_info& first = *tops_profile_step(made, 0);
  const tops_step_info& chain = *tops_profile_step(made, 1);
  CHECK(tops_profile_step(made, 2) == nullptr);
  CHECK(first.name == "matmul"s);
  CHECK(first.operands == "float32 [2, 3], float32 [3, 4] -> float32 [2, 4]"s);
  CHECK(first.backend ==
        std::string(tops_op_backend(tops_command_op(Command("matmul").get()), TOPS_FORWARD, 0)->name));
  CHECK(first.scratch_bytes > 0);
  CHECK(chain.name == "add + relu"s);
  CHECK(chain.command == 2);
  CHECK(first.seconds >= 0);
  CHECK(chain.start >= first.start);

  const std::string table = tops_profile_table(made);
  CAPTURE(table);
  CHECK(table.starts_with("Command  Microseconds"));
  CHECK(table.find(first.operands) != std::string::npos);
  CHECK(table.ends_with("%  all\n"));

  const auto events = nlohmann::json::parse(tops_profile_trace(made)).at("traceEvents");
  REQUIRE(events.size() == 2);
  CHECK(events[1].at("name") == "add + relu");
  CHECK(events[1].at("ph") == "X");
  CHECK(std::abs(events[1].at("ts").get<double>() - chain.start * 1e6) < 1e-3);
  CHECK(std::abs(events[1].at("dur").get<double>() - chain.seconds * 1e6) < 1e-3);
  CHECK(events[0].at("args").at("operands") == first.operands);
}

TEST_CASE("a profile tells into how many tasks each step was cut") {
  const Graph graph;
  const Tensor x = filled({1 << 20}, 1);
  const Tensor wide = graph.ops()("negative", {graph.input(x)});
  graph.output({wide, graph.ops()("abs", {wide.slice(0, 0, 8)})});
  const Plan plan = graph.compile(Fusion::Off, Stream(5));
  const tops_tensor* input = x.get();
  const Tensors results = plan.run({x});
  tops_profile* made = nullptr;
  check(tops_plan_profile(plan.get(), &input, 1, handles(results).data(), 2, &made));
  const Owned<tops_profile, tops_profile_release> profile(made);

  const std::string table = tops_profile_table(made);
  CAPTURE(table);
  CHECK(mentions(table, "Share  Tasks  Op") == 1);
  CHECK(mentions(table, "%      5  negative") == 1);
  CHECK(mentions(table, "%      1  abs") == 1);

  const auto events = nlohmann::json::parse(tops_profile_trace(made)).at("traceEvents");
  const auto& loops = events.at(0).at("args").at("loops");
  REQUIRE(loops.size() == 1);
  CHECK(loops[0].at("tasks") == 5);
  CHECK(loops[0].at("count") == 1);
  CHECK(loops[0].at("dur") <= events[0].at("dur"));
  CHECK(events.at(1).at("args").at("loops").empty());
}

}  // namespace tops::test
