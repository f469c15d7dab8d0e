// The metrics' gradients and the searches, at the ends of the range of floats.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "conformance/evaluate.h"

namespace tops::conformance {
namespace {

Array one_row(const Reals& values) { return from_values(TOPS_FLOAT32, {1, std::ssize(values)}, values); }

Attrs minkowski(double p) { return {string_attr("metric", "minkowski"), float_attr("p", p)}; }

Reals output(const Target& backend, const Problem& problem, size_t slot) {
  const Call call = forward_call(problem);
  const Array result = Trial(call, placements()[0]).run(backend).results.at(slot);
  return from_bits(result.dtype, result.shape, result.bits).values;
}

}  // namespace

TEST_CASE("a distance that overflows still has its gradient") {
  const Target& backend = each_backend();
  const Arrays far = {one_row({3e38L, 1.5e38L}), one_row({-1e38L, -1.5e38L})};
  for (const char* op : {"distance", "cdist"}) {
    CHECK(evaluate(backend, {op, {}, far}).values == Reals{kInf});
    CHECK(is_near(gradient(backend, {op, {}, far}, 0), {0.8L, 0.6L}, 1e-5L));
    const Real length = std::cbrt(Real{91});
    CHECK(is_near(gradient(backend, {op, minkowski(3), far}, 0), {16 / length / length, 9 / length / length},
                  1e-5L));
    CHECK(is_near(gradient(backend, {op, minkowski(0.5), {one_row({3e38L, 3e38L}), one_row({0, 0})}}, 0),
                  {2, 2}, 1e-5L));
  }
}

TEST_CASE("minkowski's gradient is right for an element that is tiny beside the distance") {
  const Target& backend = each_backend();
  const Arrays uneven = {one_row({1e30L, -1e-30L}), one_row({0, 0})};
  for (const char* op : {"distance", "cdist"}) {
    CHECK(is_near(gradient(backend, {op, minkowski(0.5), uneven}, 0), {1, -1e30L}, 1e-5L));
    CHECK(is_near(gradient(backend, {op, minkowski(1.5), uneven}, 0), {1, -1e-30L}, 1e-5L));
  }
}

TEST_CASE("values that underflow to zero tie in a search, and keep their signs") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT16});
  constexpr int64_t kRows = 40;
  Reals base(kRows, 1e-20L);
  for (size_t j = 0; j < base.size(); j += 2) base[j] = -1e-20L;
  const Arrays inputs = {one_row({1}), from_values(TOPS_FLOAT32, {kRows, 1}, base)};
  const auto expect_first = [&](const char* op, const Attr& attr, int64_t count, size_t values) {
    const Problem problem = {
        op, {string_attr("metric", "dot"), dtype_attr("dtype", TOPS_FLOAT16), attr}, inputs};
    const Reals indices = output(backend, problem, 1);
    const Reals zeros = output(backend, problem, values);
    REQUIRE(std::ssize(indices) == count);
    for (int64_t j = 0; j < count; ++j) {
      CAPTURE(op, count, j);
      CHECK((indices[j] == j && zeros[j] == 0 && std::signbit(zeros[j]) == (j % 2 == 0)));
    }
  };
  for (const int64_t k : {3, 30}) expect_first("knn", int_attr("k", k), k, 0);
  expect_first("radius_search", float_attr("radius", 0), kRows, 2);
}

}  // namespace tops::conformance
