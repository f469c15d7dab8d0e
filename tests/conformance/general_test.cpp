// The promises of docs/numerics.md for the general array ops, with the right answers written out.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "conformance/evaluate.h"
#include "conformance/samples.h"

namespace tops::conformance {
namespace {

Array floats(const Reals& values) { return row(TOPS_FLOAT32, values); }
Array places(const Reals& values) { return row(TOPS_INT64, values); }

}  // namespace

TEST_CASE("integer powers are exact where they are representable") {
  const Target& backend = each_backend();
  const Array bases = floats({3, 10, -7, 2, 0.5, -1, 4095});
  CHECK(evaluate(backend, {"pow", {}, {bases, floats({15, 10, 7, 127, -100, 16777215, 2})}}).values ==
        Reals{14348907, 1e10L, -823543, 0x1p127L, 0x1p100L, -1, 16769025});
  CHECK(evaluate(backend, {"pow", {}, {places({3, -2}), places({39, 63})}}).values ==
        Reals{4052555153018976267.0L, -0x1p63L});
}

TEST_CASE("activations take their limits at the infinities") {
  const Target& backend = each_backend();
  const auto ends = [&](const char* op) {
    return evaluate(backend, {op, {}, {floats({-kInf, kInf})}}).values;
  };
  for (const char* op : {"relu", "gelu", "silu", "mish", "softplus", "hard_swish"})
    CHECK(ends(op) == Reals{0, kInf});
  for (const char* op : {"sigmoid", "hard_sigmoid"}) CHECK(ends(op) == Reals{0, 1});
  for (const char* op : {"tanh", "softsign", "erf"}) CHECK(ends(op) == Reals{-1, 1});
  CHECK(ends("log_sigmoid") == Reals{-kInf, 0});
  CHECK(ends("elu") == Reals{-1, kInf});
}

TEST_CASE("exp reaches the top of the range") {
  CHECK(is_near(evaluate(each_backend(), {"exp", {}, {floats({88.5})}}), {2.72308782506811e38L}, 3e-7L));
}

TEST_CASE("NaN propagates from any place, and -0 is below +0") {
  const Target& backend = each_backend();
  for (const size_t place : {0, 17, 99}) {
    Reals values(101, 1);
    values[place] = values[100] = kNan;
    for (const char* op : {"max", "min"})
      CHECK(std::isnan(evaluate(backend, {op, {}, {floats(values)}}).values[0]));
    for (const char* op : {"argmax", "argmin"})
      CHECK(evaluate(backend, {op, {}, {floats(values)}}).values[0] == place);
    CHECK(std::isnan(evaluate(backend, {"relu", {}, {floats(values)}}).values[place]));
  }
  for (const Reals& zeros : {Reals{0.0L, -0.0L}, Reals{-0.0L, 0.0L}}) {
    CHECK(!std::signbit(evaluate(backend, {"max", {}, {floats(zeros)}}).values[0]));
    CHECK(std::signbit(evaluate(backend, {"min", {}, {floats(zeros)}}).values[0]));
  }
}

TEST_CASE("statistics neither cancel nor overflow on the way") {
  const Target& backend = each_backend();
  const auto gives = [&](const char* op, const Reals& values, Real expected) {
    return is_near(evaluate(backend, {op, {}, {floats(values)}}), {expected}, 1e-6L);
  };
  CHECK(gives("var", {60000, 60002, 60004, 60006}, 5));
  CHECK(gives("std", {-3e30L, 3e30L}, 3e30L));
  CHECK(gives("std", {3e38L, 3e38L, -3e38L}, 2.8284271e38L));
  CHECK(evaluate(backend, {"var", {}, {floats({3e38L, 3e38L, -3e38L})}}).values == Reals{kInf});
  CHECK(is_near(gradient(backend, {"std", {}, {floats({3e38L, 3e38L, -3e38L})}}, 0),
                {0.23570226L, 0.23570226L, -0.47140452L}, 2e-6L));
  CHECK(is_near(gradient(backend, {"vector_norm", {}, {floats({2.4e38L, -3.2e38L})}}, 0), {0.6L, -0.8L},
                1e-6L));
  CHECK(gives("mean", {3e38L, 3e38L}, 3e38L));
  CHECK(gives("prod", {0x1p100L, 0x1p100L, 0x1p-120L}, 0x1p80L));
  CHECK(gives("logsumexp", {1000, 1000}, 1000.693147L));
}

TEST_CASE("a variance is right when the first elements lie far from the rest") {
  const Target& backend = each_backend();
  constexpr int64_t kLength = 1 << 16;
  for (const int64_t outliers : {1, 32, 2048}) {
    Reals values(kLength, 60000.5);
    std::fill_n(values.begin(), outliers, 70000.5);
    const Real share = static_cast<Real>(outliers) / kLength;
    CHECK(is_near(evaluate(backend, {"var", {}, {floats(values)}}), {1e8L * share * (1 - share)}, 2e-6L));
  }
}

TEST_CASE("a running sum of float16 ones does not stall") {
  const Array ones = row(TOPS_FLOAT16, Reals(5000, 1));
  CHECK(evaluate(each_backend(), {"cumulative_sum", {}, {ones}}).values.back() == 5000);
}

TEST_CASE("the histogram of one point, however large, has it in the middle") {
  const Target& backend = each_backend();
  for (const Real point : {1.0L, 1e17L, -3e38L})
    CHECK(evaluate(backend, {"histogram", {int_attr("bins", 4)}, {floats({point})}}).values ==
          Reals{0, 0, 1, 0});
}

TEST_CASE("float8 has the formats' own ends") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT8_E4M3FN, TOPS_FLOAT8_E5M2});
  const auto bits = [&](tops_dtype dtype, bool saturate, const Reals& values) {
    return evaluate(backend,
                    {"cast", {dtype_attr("dtype", dtype), bool_attr("saturate", saturate)}, {floats(values)}})
        .bits;
  };
  using List = decltype(Array::bits);
  CHECK(bits(TOPS_FLOAT8_E4M3FN, false, {1, 0x1p-9L, 464, 465}) == List{0x38, 0x01, 0x7e, 0x7f});
  CHECK(bits(TOPS_FLOAT8_E4M3FN, true, {465, -kInf}) == List{0x7e, 0xfe});
  CHECK(bits(TOPS_FLOAT8_E5M2, false, {1, 0x1p-16L, 61439, 61440}) == List{0x3c, 0x01, 0x7b, 0x7c});
  CHECK(bits(TOPS_FLOAT8_E5M2, true, {61440, -kInf}) == List{0x7b, 0xfb});
}

TEST_CASE("a bad index, a bad axis and a maximum of nothing are errors") {
  const Target& backend = each_backend();
  const Array x = floats({1, 2, 3});
  const auto refuses = [&](const Problem& problem, const char* cause) {
    CHECK_THROWS_WITH(evaluate(backend, problem), Catch::Matchers::ContainsSubstring(cause));
  };
  for (const Real index : {3.0L, -4.0L, 0x1p32L, -0x1p63L}) {
    for (const char* op : {"take", "take_along_axis"})
      refuses({op, {}, {x, places({0, index})}}, "out of range");
    for (const char* op : {"scatter", "scatter_add"})
      refuses({op, {}, {x, places({0, index}), floats({5, 6})}}, "out of range");
  }
  CHECK(evaluate(backend, {"take", {}, {x, places({-3, 2})}}).values == Reals{1, 3});
  for (const char* op : {"argmax", "sort", "cumulative_sum"})
    refuses({op, {int_attr("axis", 1)}, {x}}, "axis");
  for (const char* op : {"max", "min", "argmax", "argmin"}) refuses({op, {}, {floats({})}}, "no element");
}

// `evaluate` fails if the thread count changes a bit.
TEST_CASE("among repeated indices the last value wins, and sums keep their digits") {
  const Target& backend = each_backend();
  constexpr int kCount = 6000;
  Reals indices;
  Reals values;
  for (int n = 0; n < kCount; ++n) {
    indices.push_back(n % 3);
    values.push_back(n);
  }
  const Array x = floats({0, 0, 0, 7});
  CHECK(evaluate(backend, {"scatter", {}, {x, places(indices), floats(values)}}).values ==
        Reals{5997, 5998, 5999, 7});
  CHECK(is_near(evaluate(backend, {"scatter_add", {}, {x, places(indices), floats(Reals(kCount, 0.1L))}}),
                {200, 200, 200, 7}, 2e-7L));
}

// Philox4x32-10's published answer for a counter and a key of zeros.
TEST_CASE("the random stream is Philox's") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT32});
  const auto seed = int_attr("seed", 0);
  Reals expected;
  for (const uint32_t word : {0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U})
    expected.push_back((word >> 8) * 0x1p-24L);
  CHECK(evaluate(backend, {"random_uniform", {list_attr("shape", {4}), seed}}).values == expected);
  expected.erase(expected.begin());
  CHECK(
      evaluate(backend, {"random_uniform", {list_attr("shape", {3}), seed, int_attr("offset", 1)}}).values ==
      expected);
}

}  // namespace tops::conformance
