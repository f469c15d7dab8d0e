// Problems that are large enough to get kernels for their very types and strides, judged by the conformance
// runner. Its own problems are mostly small, and those share the general kernels.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "cli/check/references/metric_samples.h"
#include "cli/check/session.h"
#include "gpu/support.h"

namespace tops::conformance {
namespace {

const Target& target() {
  static const Target found = [] {
    int32_t index = 0;
    while (tops_backend_at(index)->name != test::device_type()) ++index;
    return Target(*tops_backend_at(index));
  }();
  return found;
}

// Both passes, contiguous and in one other placement unless the problem asks for all.
void check(const Problem& posed) {
  const Problem problem = target().flushes_subnormals ? without_subnormals(posed) : posed;
  static const References references = all_references();
  const auto reference = std::ranges::find_if(
      references, [&](const auto& each) { return std::string_view(each->op()) == problem.op; });
  Random random(problem.input(0).bits.size());
  OpReport report;
  Session session(**reference, problem, "kernels_test.cpp", random, {&target(), 1}, report);
  const Exacts outputs = check_forward(session);
  if (!outputs.empty()) check_backward(session, outputs);
  for (const std::string& failure : report.failures) FAIL_CHECK(failure);
  for (const std::string& reason : report.skip_reasons) {
    INFO(reason);
    REQUIRE(reason.ends_with("is left out of this build"));
    SKIP(reason);
  }
  CHECK(report.cases.passed > 0);
}

// The widest float of the device.
tops_dtype wide() { return test::device_type() == "metal" ? TOPS_FLOAT32 : TOPS_FLOAT64; }

Array values(tops_dtype type, const Shape& shape, Values kind = Values::Special) {
  static Random random(1);
  return random.array(type, shape, kind);
}

Problem forward_only(Problem problem) {
  problem.gradients = Gradients::None;
  return problem;
}

Problem of_metric(const char* op, const char* metric, tops_dtype type, const Shape& x, const Shape& y,
                  Cloud cloud = Cloud::Ordinary, const Attrs& more = {}) {
  Random random(count(x));
  Sample sample = {more, type, type, cloud};
  sample.attrs.push_back(string_attr("metric", metric));
  if (cloud != Cloud::Ordinary && cloud != Cloud::Grid) sample.gradients = Gradients::None;
  Problem problem = sample.problem(x, y, random);
  problem.op = op;
  return problem;
}

}  // namespace

TEST_CASE("maps in every placement") {
  Problem problem =
      forward_only({"add", {}, {values(TOPS_FLOAT32, {3, 100, 132}), values(TOPS_FLOAT32, {3, 100, 132})}});
  problem.all_layouts = true;
  check(problem);
}

TEST_CASE("maps of other widths, with tails and broadcasts") {
  check({"abs", {}, {values(TOPS_INT8, {33001})}});
  check({"square", {}, {values(TOPS_BFLOAT16, {33001}, Values::Ordinary)}});
  check({"less", {}, {values(TOPS_INT64, {257, 130}), values(wide(), {130})}});
  check({"isclose", {}, {values(TOPS_FLOAT32, {257, 132}), values(TOPS_FLOAT16, {257, 1})}});
  check(forward_only(
      {"clip", {}, {values(wide(), {33001}), scalar(TOPS_INT64, -1), scalar(TOPS_FLOAT64, 2.5)}}));
  check(forward_only({"cast", {dtype_attr("dtype", TOPS_FLOAT16)}, {values(TOPS_FLOAT32, {33001})}}));
  check(forward_only({"cast", {dtype_attr("dtype", TOPS_UINT8)}, {values(TOPS_FLOAT32, {33001})}}));
}

TEST_CASE("transposes") {
  for (const Shape& shape : {Shape{201, 167}, Shape{1001, 37}}) {
    const Problem problem = {"cast", {dtype_attr("dtype", wide())}, {values(TOPS_INT16, shape)}};
    const Placement transposed = {"transposed", {.order = Order::ColumnMajor}};
    const Outcome outcome = Trial(forward_call(problem), transposed).run(target());
    INFO(outcome.message << outcome.fault);
    REQUIRE((outcome.code == TOPS_OK && outcome.fault.empty()));
    CHECK((from_bits(wide(), shape, outcome.results[0].bits).values == problem.inputs[0].values));
  }
}

TEST_CASE("rotations") {
  const Array x = values(TOPS_FLOAT32, {5, 211, 64}, Values::Ordinary);
  check({"rotate_half", {bool_attr("negate", true)}, {x}});
  check({"rope", {}, {x, values(TOPS_INT32, {211}, Values::Ordinary)}});
}

TEST_CASE("reductions") {
  const Attrs last = {list_attr("axes", {-1})};
  check({"sum", {}, {values(TOPS_FLOAT32, {600'001}, Values::Ordinary)}});
  check({"sum", {list_attr("axes", {0})}, {values(TOPS_FLOAT16, {1031, 67}, Values::Ordinary)}});
  check({"sum", last, {values(TOPS_INT8, {4099, 12})}});
  check(of_metric("distance", "euclidean", TOPS_FLOAT32, {131, 384}, {131, 384}, Cloud::Ordinary, last));
  check(
      of_metric("distance", "cosine_distance", TOPS_FLOAT32, {9, 5001}, {9, 5001}, Cloud::Magnitudes, last));
  check(of_metric("distance", "dot", TOPS_BFLOAT16, {131, 384}, {131, 384}, Cloud::NotFinite, last));
}

TEST_CASE("elementary functions") {
  check({"gelu", {}, {values(TOPS_FLOAT32, {33001})}});
  check(forward_only({"sin", {}, {values(wide(), {33001})}}));
  check(forward_only({"pow", {}, {values(TOPS_FLOAT32, {33001}), values(TOPS_FLOAT32, {33001})}}));
  check(forward_only({"remainder", {}, {values(TOPS_INT32, {33001}), values(TOPS_INT32, {33001})}}));
  check(forward_only({"cast", {dtype_attr("dtype", TOPS_FLOAT8_E4M3FN)}, {values(TOPS_FLOAT32, {33001})}}));
}

TEST_CASE("statistics") {
  check({"var", {list_attr("axes", {-1})}, {values(TOPS_FLOAT32, {9, 5001}, Values::Ordinary)}});
  check(forward_only(
      {"logsumexp", {list_attr("axes", {0})}, {values(TOPS_FLOAT16, {1031, 67}, Values::RareNan)}}));
  check({"argmax", {}, {values(TOPS_FLOAT32, {301, 2001}, Values::Grid)}});
}

TEST_CASE("scans and sorts") {
  const Attrs first = {int_attr("axis", 0)};
  check({"cumulative_sum", {}, {values(TOPS_FLOAT32, {300'001}, Values::Ordinary)}});
  check({"cumulative_prod", first, {values(TOPS_INT32, {1031, 37}, Values::Grid)}});
  check({"argsort", first, {values(TOPS_FLOAT32, {11'003, 3})}});
  check(forward_only({"topk", {int_attr("k", 70)}, {values(TOPS_INT8, {3, 11'003})}}));
}

TEST_CASE("indexing and counting") {
  Random random(1);
  const Array x = values(TOPS_FLOAT32, {211, 167}, Values::Ordinary);
  const Attrs first = {int_attr("axis", 0)};
  check({"take", first, {x, random.between(TOPS_INT32, {307}, -200, 200)}});
  check(forward_only({"scatter", first, {x, random.between(TOPS_INT64, x.shape, -200, 200), x}}));
  check({"nonzero", {}, {values(TOPS_INT8, {211, 167}, Values::Grid)}});
  check({"histogram", {}, {x}});
}

TEST_CASE("random numbers") {
  check({"random_normal", {list_attr("shape", {33001}), int_attr("seed", 1), int_attr("offset", 3)}});
  check({"dropout", {int_attr("seed", 7)}, {values(TOPS_BFLOAT16, {33001}, Values::Ordinary)}});
}

TEST_CASE("all pairs") {
  const auto pairs = [](const char* metric, tops_dtype type, const Shape& x, const Shape& y, Cloud cloud) {
    Problem problem = of_metric("cdist", metric, type, x, y, cloud);
    if (cloud == Cloud::Clustered) problem.batches = {{0b01, 0, 0}, {0b10, 0, 1}};
    check(problem);
  };
  pairs("euclidean", TOPS_FLOAT32, {131, 76}, {140, 76}, Cloud::Clustered);
  pairs("euclidean", TOPS_FLOAT32, {131, 76}, {140, 76}, Cloud::Ordinary);
  pairs("cosine_similarity", TOPS_FLOAT32, {131, 67}, {139, 67}, Cloud::Magnitudes);
  pairs("jaccard", TOPS_FLOAT16, {40, 132}, {203, 132}, Cloud::NotFinite);
  pairs("chebyshev", wide(), {5, 4100}, {53, 4100}, Cloud::NotFinite);
  pairs("dot", TOPS_INT8, {131, 80}, {140, 80}, Cloud::FullRange);
  pairs("bit_hamming", TOPS_UINT8, {131, 96}, {140, 96}, Cloud::FullRange);
}

TEST_CASE("problems that compute in float64") {
  check({"match",
         {string_attr("condition", "within_eps")},
         {values(TOPS_INT32, {33001}), values(TOPS_FLOAT32, {33001})}});
  check(of_metric("cdist", "euclidean", TOPS_INT32, {131, 60}, {140, 60}, Cloud::FullRange,
                  {dtype_attr("dtype", TOPS_FLOAT32)}));
}

TEST_CASE("searches") {
  check(of_metric("knn", "euclidean", TOPS_FLOAT32, {1, 56}, {20011, 56}, Cloud::Ordinary,
                  {int_attr("k", 10)}));
  check(forward_only(
      of_metric("knn", "dot", TOPS_FLOAT32, {70, 8}, {3001, 8}, Cloud::Grid, {int_attr("k", 1100)})));
  check(forward_only(of_metric("radius_search", "manhattan", TOPS_FLOAT32, {70, 8}, {3001, 8}, Cloud::Grid,
                               {float_attr("radius", 6)})));
}

TEST_CASE("stacks of matrices") {
  const auto ordinary = [](tops_dtype type, const Shape& shape) {
    return values(type, shape, Values::Ordinary);
  };
  check({"matmul", {}, {ordinary(TOPS_FLOAT32, {3, 1, 70, 40}), ordinary(TOPS_BFLOAT16, {2, 40, 68})}});
  check(forward_only({"matmul", {}, {ordinary(TOPS_BFLOAT16, {4100, 256}), ordinary(TOPS_FLOAT32, {256})}}));
  check({"matmul", {}, {values(TOPS_INT8, {2, 70, 112}), values(TOPS_UINT8, {112, 68})}});
}

TEST_CASE("normalisations") {
  check({"softmax", {}, {values(TOPS_FLOAT16, {131, 257}, Values::Ordinary)}});
  check({"layer_norm",
         {},
         {values(TOPS_FLOAT32, {33, 1001}, Values::Ordinary),
          values(TOPS_BFLOAT16, {1001}, Values::Ordinary)}});
}

TEST_CASE("training") {
  const Array x = values(TOPS_FLOAT32, {40001}, Values::Ordinary);
  const Array zeros = from_values(TOPS_FLOAT32, x.shape, Reals(x.values.size()));
  const Array grad = values(TOPS_BFLOAT16, x.shape, Values::Ordinary);
  check({"adamw", {}, {x, grad, scalar(TOPS_FLOAT64, 0.5), zeros, zeros, scalar(TOPS_INT64, 1)}});
  check({"mse_loss", {}, {x, grad}});
}

// A real card has so many multiprocessors that only such a problem gets the largest tiles.
TEST_CASE("all pairs that fill a card", "[.card]") {
  for (const char* metric : {"euclidean", "cosine_distance", "manhattan"}) {
    check(of_metric("cdist", metric, TOPS_FLOAT32, {1801, 20}, {1500, 20}, Cloud::NotFinite));
  }
  check(forward_only(of_metric("knn", "euclidean", TOPS_FLOAT32, {130, 20}, {40'000, 20}, Cloud::Clustered,
                               {int_attr("k", 10)})));
}

}  // namespace tops::conformance
