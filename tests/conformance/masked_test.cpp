// What attention, the losses and softmax leave out has no effect, whatever it holds.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "conformance/evaluate.h"
#include "conformance/samples.h"

namespace tops::conformance {
namespace {

Array floats(const Reals& values) { return row(TOPS_FLOAT32, values); }
Array floats(const Shape& shape, const Reals& values) { return from_values(TOPS_FLOAT32, shape, values); }
// One head of width 1.
Array head(const Reals& values) { return floats({1, 1, std::ssize(values), 1}, values); }

// With `value` in every row of a head that `is_chosen` by its number.
Array with_rows(Array x, Real value, bool (*is_chosen)(int64_t)) {
  for (int64_t i = 0; i < std::ssize(x.values); ++i) {
    if (is_chosen(i / x.shape[3] % x.shape[2])) x.values[i] = value;
  }
  return from_values(x.dtype, x.shape, x.values);
}

}  // namespace

TEST_CASE("a masked NaN does not reach attention's result") {
  const Target& backend = each_backend();
  for (const Array& mask : {row(TOPS_BOOL, {1, 0}), floats({0, -kInf})}) {
    CHECK(evaluate(backend, {"attention", {}, {head({1}), head({1, 2}), head({5, kNan}), mask}}).values ==
          Reals{5});
    CHECK(evaluate(backend, {"attention", {}, {head({1}), head({1, kInf}), head({5, 6}), mask}}).values ==
          Reals{5});
  }
}

TEST_CASE("a NaN that a query sees reaches it, however small its weight") {
  const Problem problem = {"attention", {}, {head({1}), head({1, 2}), head({5, kNan}), floats({0, -1e9})}};
  CHECK(std::isnan(evaluate(each_backend(), problem).values[0]));
}

TEST_CASE("a causal query is not spoilt by a later value") {
  const Problem problem = {
      "attention", {bool_attr("causal", true)}, {head({1, 1}), head({1, 1}), head({5, kInf})}};
  CHECK(evaluate(each_backend(), problem).values == Reals{5, kInf});
}

TEST_CASE("a query's NaN does not reach the gradients of keys that are hidden from it") {
  const Target& backend = each_backend();
  const Array mask = from_values(TOPS_BOOL, {2, 2}, {1, 0, 0, 1});
  const Problem problem = {"attention", {}, {head({kNan, 1}), head({1, 2}), head({3, 4}), mask}};
  const Array g = head({kNan, 7});
  CHECK(gradient(backend, problem, 0, g).values[1] == 0);
  CHECK(gradient(backend, problem, 1, g).values[1] == 0);
  CHECK(gradient(backend, problem, 2, g).values[1] == 7);
}

TEST_CASE("hidden keys and queries change no digit of attention or of its gradients") {
  const Target& backend = each_backend();
  const auto [poison, softcap] = GENERATE(table<Real, double>({{kNan, 3}, {-kInf, 0}, {3e38L, 0}}));
  constexpr int64_t kQueries = 4;
  constexpr int64_t kKeys = 75;
  constexpr auto kIsIdle = [](int64_t query) { return query % 4 == 1; };
  constexpr auto kIsHidden = [](int64_t key) { return key % 3 == 1 || key >= 70; };
  Random random(1);
  Reals entries = random.between(TOPS_FLOAT32, {kQueries, kKeys}, -1, 1).values;
  for (int64_t i = 0; i < kQueries * kKeys; ++i) {
    if (kIsIdle(i / kKeys) || i % kKeys % 3 == 1) entries[i] = -kInf;
    if (i % kKeys >= 70) entries[i] = kNan;  // past the length
  }
  const Problem clean = {"attention",
                         {float_attr("softcap", softcap)},
                         {random.between(TOPS_FLOAT32, {1, 2, kQueries, 5}, -2, 2),
                          random.between(TOPS_FLOAT32, {1, 1, kKeys, 5}, -2, 2),
                          random.between(TOPS_FLOAT32, {1, 1, kKeys, 19}, -2, 2),
                          floats({kQueries, kKeys}, entries), row(TOPS_INT64, {70})}};
  const Array g = random.between(TOPS_FLOAT32, {1, 2, kQueries, 19}, -2, 2);
  Problem spoilt = clean;
  spoilt.inputs[0] = with_rows(clean.inputs[0], poison, kIsIdle);
  for (const size_t slot : {1, 2}) spoilt.inputs[slot] = with_rows(clean.inputs[slot], poison, kIsHidden);
  CHECK(evaluate(backend, spoilt).bits == evaluate(backend, clean).bits);
  for (const size_t slot : {0, 1, 2, 3}) {
    CAPTURE(slot);
    const Array found = gradient(backend, spoilt, slot, with_rows(g, poison, kIsIdle));
    CHECK(found.values == gradient(backend, clean, slot, g).values);
    if (slot < 3) CHECK(found.values == with_rows(found, 0, slot == 0 ? +kIsIdle : +kIsHidden).values);
  }
}

TEST_CASE("the output gradient of a softmax's -inf has no effect") {
  const Target& backend = each_backend();
  const Array x = floats({0, -kInf, 0});
  for (const Real poison : {kNan, kInf}) {
    const Array g = floats({1, poison, 3});
    CHECK(gradient(backend, {"softmax", {}, {x}}, 0, g).values == Reals{-0.5, 0, 0.5});
    CHECK(is_near(gradient(backend, {"log_softmax", {}, {x}}, 0, g), {-1, 0, 1}, 1e-6L));
  }
}

TEST_CASE("cross_entropy leaves out ignored samples and those of weight 0") {
  const Target& backend = each_backend();
  const Array x = floats({3, 2}, {0, 0, kNan, kInf, kNan, 1});
  const Problem problem = {"cross_entropy",
                           {string_attr("reduction", "none")},
                           {x, row(TOPS_INT64, {0, -100, 1}), floats({2, 0})}};
  CHECK(is_near(evaluate(backend, problem), {2 * std::log(2.0L), 0, 0}, 1e-6L));
  CHECK(gradient(backend, problem, 0, floats({1, kNan, kInf})).values == Reals{-1, 1, 0, 0, 0, 0});
}

TEST_CASE("cross_entropy does not read the weight of a class with no share") {
  const Target& backend = each_backend();
  for (const Array& target : {row(TOPS_INT64, {1}), floats({1, 2}, {0, 1})}) {
    const Problem problem = {"cross_entropy", {}, {floats({1, 2}, {0, 0}), target, floats({kNan, 1})}};
    CHECK(is_near(evaluate(backend, problem), {std::log(2.0L)}, 1e-6L));
    CHECK(gradient(backend, problem, 0).values == Reals{0.5, -0.5});
  }
}

TEST_CASE("binary_cross_entropy leaves out elements of weight 0") {
  const Target& backend = each_backend();
  const Problem problem = {"binary_cross_entropy",
                           {string_attr("reduction", "none")},
                           {floats({0.5, kNan, 7}), floats({1, 1, kNan}), floats({1, 0, 0})}};
  const Array g = floats({1, kInf, kNan});
  CHECK(is_near(evaluate(backend, problem), {std::log(2.0L), 0, 0}, 1e-6L));
  CHECK(gradient(backend, problem, 0, g).values == Reals{-2, 0, 0});
  CHECK(gradient(backend, problem, 1, g).values == Reals{0, 0, 0});
}

TEST_CASE("a loss's target and weight broadcast to the prediction, never the reverse") {
  const Target& backend = each_backend();
  const Array column = floats({2, 1}, {0.1L, 0.9L});
  const auto code = [&](const Problem& problem) {
    return Trial(forward_call(problem), placements()[0]).run(backend).code;
  };
  for (const char* op : {"mse_loss", "smooth_l1_loss", "binary_cross_entropy"}) {
    CAPTURE(op);
    CHECK(code({op, {}, {column, floats({0, 1})}}) == TOPS_ERROR_SHAPE);
    CHECK(code({op, {}, {column, floats({1})}}) == TOPS_OK);
  }
  CHECK(code({"binary_cross_entropy", {}, {column, column, floats({1, 2})}}) == TOPS_ERROR_SHAPE);
}

}  // namespace tops::conformance
