// With plugins/namesake.cpp loaded: callers get the plugin's names, and the library keeps its own.
#include <tensorops/ops.h>

#include <set>

#include "graph/support.h"
#include "support/plugins/namesake.h"

namespace tops::test {
namespace {

const tops_backend_info& first_backend(const char* op) {
  return *tops_op_backend(find_op(op), TOPS_FORWARD, 0);
}

TEST_CASE("a plain name means the plugin's op, and a qualified one the built-in") {
  const Tensor x = floats({1, 2});
  CHECK(values(run("negative", {x})) == Floats{42, 42});
  CHECK(values(run(TOPS_BUILT_IN "negative", {x})) == Floats{-1, -2});
  CHECK(find_op(TOPS_BUILT_IN "add") == find_op("add"));
  CHECK_REFUSED(find_op(TOPS_BUILT_IN "no_such_op"), NOT_FOUND, "tensorops::no_such_op");
}

TEST_CASE("every listed name is unique, and finds what has it") {
  for (int32_t i = 0; i < tops_op_count(); ++i)
    CHECK(find_op(tops_op_describe(tops_op_at(i))->name) == tops_op_at(i));
  std::set<std::string> backends;
  for (int32_t i = 0; i < tops_backend_count(); ++i) CHECK(backends.insert(tops_backend_at(i)->name).second);
  CHECK(backends.contains(TOPS_BUILT_IN BASELINE_TIER));
}

TEST_CASE("a kernel goes to the op that its own plugin means") {
  CHECK(tops_op_backend(find_op("negative"), TOPS_FORWARD, 1) == nullptr);
  CHECK(first_backend("negative").priority == 100);
  CHECK(first_backend(TOPS_BUILT_IN "negative").priority < 100);
  CHECK_REFUSED(run("sin", {floats({0})}), DEVICE, "the plugin's kernel");
}

TEST_CASE("a backend has a plain and a qualified name too") {
  const Tensor x = floats({0});
  CHECK_REFUSED(Command("sin", {}, BASELINE_TIER).forward({x}), DEVICE, "the plugin's kernel");
  CHECK(values(Command("sin", {}, TOPS_BUILT_IN BASELINE_TIER).forward({x})[0]) == Floats{0});
}

TEST_CASE("so has a device type") {
  const tops_device* device = nullptr;
  CHECK_ERROR(tops_device_find("cuda:1", &device), DEVICE, "the plugin's driver");
  check(tops_device_find(TOPS_BUILT_IN "cpu:0", &device));
  CHECK(std::string(tops_device_name(device)) == "cpu");

  for (int32_t i = 0; i < tops_backend_count(); ++i) {
    const tops_backend_info& backend = *tops_backend_at(i);
    if (std::string(backend.name) == "cuda") CHECK(std::string(backend.device_type) == TOPS_BUILT_IN "cuda");
  }
  tops_error* error =
      tops_device_find(TOPS_BUILT_IN "cuda:0", &device);  // there may be no card, or no module
  CHECK(std::string(tops_error_message(error)).find("the plugin's driver") == std::string::npos);
  tops_error_release(error);
}

TEST_CASE("decompositions and the core's own calls use built-in ops") {
  const Tensor g = counting({2, 2}, 1);
  const Tensors grads = Command("subtract").backward({g}, {filled({2, 2}, 0), floats({0, 0})}, {}, 3);
  CHECK(values(grads[0]) == Floats{1, 2, 3, 4});
  CHECK(values(grads[1]) == Floats{-4, -6});
}

TEST_CASE("the helpers of ops.h call built-in ops") {
  tops_tensor* result = nullptr;
  check(tops_negative(nullptr, floats({1, 2}).get(), &result, nullptr));
  CHECK(values(Tensor(result)) == Floats{-1, -2});
}

TEST_CASE("a graph neither calls a plugin's op for its own, nor takes one for its own") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor given = floats({1, 2});
  const Tensor x = graph.input(given);
  const Tensor loss = ops(TOPS_BUILT_IN "sum", {ops("add", {ops("square", {x}), x})});
  graph.output({x, graph.grad(loss, {x})[0], ops("square", {ops("copy", {ops("square", {x})})})});
  const Tensors results = graph.compile().run({given});
  CHECK(values(results[0]) == Floats{1, 2});
  CHECK(values(results[1]) == Floats{3, 5});
  CHECK(values(results[2]) == Floats{42 * 42, 42 * 42});
}

}  // namespace
}  // namespace tops::test
