// Compiling prepares each step: it touches no element, and does no work in proportion to a size.
#include <dlfcn.h>
#include <sys/resource.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>
#include <optional>
#include <set>

#include "conformance/reference.h"
#include "graph/posed_problem.h"
#include "graph/support.h"
#include "support/heap.h"
#include "support/plugins/preparing.h"

namespace tops::test {
namespace {

using conformance::Problem;

Tensor floats_like(const Shape& shape) { return Tensor::shape_only(TOPS_FLOAT32, shape); }

// Records a command on inputs like these, with the gradient of every float that has one if `with_gradients`.
Graph recorded(const Command& command, const Tensors& likes, bool with_gradients) {
  Graph graph;
  Tensors symbols;
  Tensors by;
  for (const Tensor& like : likes) {
    const bool is_input = like && tops_tensor_kind(like.get()) != TOPS_KIND_SCALAR;
    const uint32_t flags = conformance::input_slot(tops_command_op(command.get()), count_of(symbols))->flags;
    symbols.push_back(is_input ? graph.input(like) : like);
    if (is_input && (flags & TOPS_SLOT_DIFFERENTIABLE) != 0 &&
        conformance::is_float(conformance::part_type(like.dtype())))
      by.push_back(symbols.back());
  }
  const Tensors results =
      graph.ops().all(command, symbols, {}, (uint64_t{1} << command.info().output_count) - 1);
  graph.output(results);
  if (with_gradients && !by.empty() && conformance::is_float(conformance::part_type(results[0].dtype())))
    graph.output(graph.grad(results[0], by, graph.input(results[0])));
  return graph;
}

// ---- Large sizes -----------------------------------------------------------------------------------------

constexpr int64_t kManyElements = int64_t{1} << 27;

// A table with a byte for each of those elements has over 60 times as many pages, if they are of 4 KiB.
constexpr int64_t kFewPages = 512;

int64_t pages_touched() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

// The problem's inputs, with every axis of that extent lengthened until one of them has about kManyElements.
Tensors magnified(const Problem& problem, int64_t extent) {
  double factor = kManyElements;
  for (const conformance::Array& x : problem.inputs) {
    const auto axes = static_cast<double>(std::ranges::count(x.shape, extent));
    double count = 1;
    for (const int64_t each : x.shape) count *= static_cast<double>(std::max<int64_t>(each, 1));
    if (axes > 0) factor = std::min(factor, std::pow(kManyElements / count, 1 / axes));
  }
  Tensors likes;
  for (const conformance::Array& x : problem.inputs) {
    Shape shape = x.shape;
    std::ranges::replace(shape, extent, extent * (static_cast<int64_t>(factor) | 1));
    likes.push_back(!x            ? Tensor()
                    : x.is_scalar ? conformance::placeholder(x)
                                  : Tensor::shape_only(x.dtype, shape));
  }
  return likes;
}

// False if the op has no such problem, or if the machine cannot even reserve its memory.
bool check_magnified(const Problem& problem, int64_t extent, const Stream& stream) {
  std::optional<Graph> graph;
  try {
    graph = recorded(conformance::command_for(problem), magnified(problem, extent),
                     problem.gradients != conformance::Gradients::None);
  } catch (const Error&) {
    return false;
  }
  INFO(conformance::to_text(problem) << ", with longer axes for those of " << extent);
  const int64_t before = pages_touched();
  try {
    graph->compile(Fusion::On, stream);
  } catch (const Error& error) {
    if (error.code() != TOPS_ERROR_MEMORY) throw;
    return false;
  }
  CHECK(pages_touched() - before < kFewPages);
  return true;
}

// ---- Plugins ---------------------------------------------------------------------------------------------

// Gives the plugin's counts, set to zero.
PreparingCounts& fresh_counts() {
  find_op("probe_state");
  void* plugin = dlopen(PREPARING_PLUGIN, RTLD_NOW | RTLD_NOLOAD);
  REQUIRE(plugin != nullptr);
  auto* counts = static_cast<PreparingCounts*>(dlsym(plugin, "preparing_counts"));
  REQUIRE(counts != nullptr);
  return *counts = {};
}

Plan plan_of(const char* op, int64_t length) {
  return recorded(Command(op), {floats_like({length})}, false).compile();
}

}  // namespace

TEST_CASE("compiling an op at a very large size touches next to no memory") {
  if (!can_watch_heap()) SKIP("malloc cannot be replaced here");
#ifdef __linux__
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // a huge page would count as one
#endif
  static const conformance::References references = conformance::all_references();
  const tops_op* op = tops_op_at(GENERATE(range(0, tops_op_count())));
  if (!is_built(op)) return;
  const tops_op_info& info = *tops_op_describe(op);
  // An op whose size depends on the data is never prepared, and a test plugin's op has no reference.
  if ((info.flags & TOPS_OP_DYNAMIC_SHAPE) != 0 || info.family == std::string_view("probe")) return;
  int64_t checked = 0;
  conformance::Plan problems(op, false, 1, [&](const Problem& problem, int64_t number, conformance::Random&) {
    if (!is_built(problem) || problem.output) return;
    std::set<int64_t> extents = {-1};  // which no axis has, for an op that takes its size from no input
    for (const conformance::Array& x : problem.inputs) extents.insert(x.shape.begin(), x.shape.end());
    if (extents.size() > 1) extents.erase(-1);
    const Stream stream(number % 2 == 0 ? 1 : 5);
    for (const int64_t extent : extents) checked += check_magnified(problem, extent, stream) ? 1 : 0;
  });
  for (const auto& reference : references) {
    if (reference->op() == std::string_view(info.name)) reference->add_problems(problems);
  }
  INFO(info.name);
  CHECK(checked > 0);
}

TEST_CASE("compiling a decomposition that works in pieces prepares few ops at any size") {
  const Shape three = {3};
  const auto check_count = [](const char* op, const Attrs& attrs,
                              const std::function<Tensors(int64_t)>& likes) {
    const auto nested_ops = [&](int64_t size) {
      const Graph graph = recorded(Command(op, attrs, "counter"), likes(size), true);
      const PreparingCounts& counts = fresh_counts();
      graph.compile(Fusion::Off, Stream(2));
      return counts.nested;
    };
    CAPTURE(op);
    // A loop prepares one piece, or two if the last is short.
    const int64_t fewer = nested_ops(4099);
    CHECK(fewer > 0);
    CHECK(nested_ops(16 * 4099 + 1) <= 2 * fewer);
  };
  check_count("cross_entropy", {}, [](int64_t n) {
    return Tensors{floats_like({n, 100}), floats_like({n, 100})};
  });
  check_count("attention", {}, [](int64_t n) { return Tensors(3, floats_like({1, 2, n, 8})); });
  check_count("matmul", {}, [](int64_t n) { return Tensors{floats_like({64, n}), floats_like({n, 64})}; });
  for (const char* op : {"conv", "conv_transpose"}) {
    const Attrs attrs = {list_attr("stride", three), list_attr("padding", three)};
    const Tensor weight = floats_like({4, 4, 5, 5});
    check_count(op, attrs, [&](int64_t n) { return Tensors{floats_like({n, 4, 8, 8}), weight}; });
    check_count(op, attrs, [&](int64_t n) { return Tensors{floats_like({1, 4, n, 64}), weight}; });
  }
}

TEST_CASE("compiling calls a plugin's prepare function, and its state reaches the runs") {
  const PreparingCounts& counts = fresh_counts();
  const Plan plan = plan_of("probe_state", 2);
  CHECK(counts.prepares == 1);
  CHECK(counts.runs == 0);
  CHECK(plan.info().peak_bytes >= 4000);
  for (int i = 0; i < 2; ++i) CHECK(values(plan.run({counting({2})})[0]) == Floats{2, 2});
  CHECK(counts.prepares == 1);
  CHECK(counts.runs == 2);
  CHECK(counts.plain_runs == 0);
  CHECK(values(run("probe_state", {counting({2})})) == Floats{-1, -1});
}

TEST_CASE("a prepare function's refusal leads to the next kernel, which is run if it has none") {
  const PreparingCounts& counts = fresh_counts();
  const Plan plan = plan_of("probe_state", 1);
  CHECK(counts.prepares == 1);
  CHECK(counts.plain_runs == 1);
  const int64_t declined = counts.runs;
  CHECK(values(plan.run({counting({1})})[0]) == Floats{-2});
  CHECK(counts.runs == declined);
  CHECK(counts.plain_runs == 2);

  const Graph only_even = recorded(Command("probe_state", {}, "even"), {floats_like({1})}, false);
  CHECK_REFUSED(only_even.compile(), UNSUPPORTED, "the length is odd");
  CHECK(counts.runs == declined);
}

TEST_CASE("a plugin's decomposition is prepared by preparing its steps") {
  const PreparingCounts& counts = fresh_counts();
  const Plan plan = plan_of("probe_pieces", 14);
  CHECK(counts.prepares == 2);
  CHECK(counts.runs == 0);
  // The pieces that were not prepared find the state of the first, which is like them.
  CHECK(values(plan.run({counting({14})})[0]) == Floats{4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 2, 2});
}

}  // namespace tops::test
