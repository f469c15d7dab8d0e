// The runner itself: that its numbers are right, and that it finds each kind of fault.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdlib>

#include "conformance/check.h"
#include "conformance/judge.h"

namespace tops::conformance {
namespace {

// Discovery happens on the library's first call, so every test that makes one comes through here.
OpReport check_with_plugin(const char* op, const char* backend, Depth depth = Depth::Full) {
  setenv("TENSOROPS_PLUGIN_PATH", FAULTY_PLUGIN_FOLDER, 1);
  if (tops_dtype_enabled(TOPS_FLOAT32) == 0) SKIP("float32 is left out of this build");
  return run({.backends = {backend}, .ops = {op}, .depth = depth}).ops.at(0);
}

bool accepts(const Exact& exact, double ulps, Bits bits) {
  return !Judge(exact, ulps).inspect({exact.dtype, exact.shape, {bits}});
}

}  // namespace

TEST_CASE("a sound backend passes, and what it declines is counted") {
  const OpReport report = check_with_plugin("cube", "sound");
  CAPTURE(report.failures);
  CHECK(report.cases.failed == 0);
  CHECK(report.cases.passed > 100);
  CHECK(report.cases.skipped > 100);
}

TEST_CASE("a backend without a kernel for attention passes by its decomposition") {
  const OpReport report = check_with_plugin("attention", "sound", Depth::Quick);
  CAPTURE(report.failures);
  CHECK(report.cases.failed == 0);
  CHECK(report.cases.passed > 0);
}

TEST_CASE("each faulty backend fails for its own reason") {
  const auto [backend, reason] = GENERATE(table<const char*, const char*>({
      {"inexact", "ULPs off"},
      {"zero_sign", "is 0, not -"},
      {"overrun", "overwrote the guard"},
      {"changes_input", "changed an operand"},
      {"threads", "threads differ"},
      {"alignment", "as with aligned operands"},
      {"position", "as in the whole batch"},
      {"gradient", "the gradient of x"},
      {"skips", "is -2.87"},  // the filler, as a float32
  }));
  const OpReport report = check_with_plugin("cube", backend);
  CAPTURE(backend, report.failures);
  CHECK(report.cases.failed > 0);
  const std::string wanted = reason;
  CHECK(std::any_of(report.failures.begin(), report.failures.end(),
                    [&wanted](const std::string& text) { return text.find(wanted) != std::string::npos; }));
}

TEST_CASE("a plugin's own op is skipped, and a name that does not exist is an error") {
  const OpReport report = check_with_plugin("unheard_of", "sound");
  CHECK(report.cases.skipped == 1);
  CHECK(report.cases.passed + report.cases.failed == 0);
  CHECK_THROWS(check_with_plugin("no_such_op", "sound"));
  CHECK_THROWS(check_with_plugin("cube", "no_such_backend"));
}

TEST_CASE("16-bit floats decode to known values, and encode to the nearest, ties to even") {
  CHECK(decode(TOPS_FLOAT16, 0x3555) == 0x1.554p-2L);
  CHECK(decode(TOPS_FLOAT16, 0x8001) == -0x1p-24L);
  CHECK(decode(TOPS_FLOAT16, 0x7bff) == 65504);
  CHECK(encode(TOPS_FLOAT16, 65520) == 0x7c00);
  CHECK(std::isnan(decode(TOPS_FLOAT16, 0x7c01)));
  int64_t wrong = 0;
  for (const tops_dtype type : {TOPS_FLOAT16, TOPS_BFLOAT16}) {
    for (Bits bits = 0; decode(type, bits) < highest(type); ++bits) {
      const Real value = decode(type, bits);
      const Real midpoint = (value + decode(type, bits + 1)) / 2;
      const bool is_right = encode(type, value) == bits && encode(type, -value) == (bits | 0x8000) &&
                            encode(type, midpoint) == bits + bits % 2 &&
                            encode(type, std::nextafter(midpoint, Real{0})) == bits &&
                            encode(type, std::nextafter(midpoint, kInf)) == bits + 1 &&
                            (type == TOPS_FLOAT16 || value == decode(TOPS_FLOAT32, bits << 16));
      if (!is_right) ++wrong;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("a bound admits the floats within it and no others") {
  constexpr Bits kOneAndAHalf = 0x3fc00000;
  const Exact tie{TOPS_FLOAT32, {}, {1.5L + 0x1p-24L}};
  CHECK(accepts(tie, 0.5, kOneAndAHalf));
  CHECK_FALSE(accepts(tie, 0.5, kOneAndAHalf + 1));

  const Exact between{TOPS_FLOAT32, {}, {1.5L + 0x1p-25L}};
  for (int steps = -4; steps <= 4; ++steps) {
    CHECK(accepts(between, 2, kOneAndAHalf + steps) == (steps >= -1 && steps <= 2));
  }
  // The bound is for the float32 result, so it does not let a 16-bit one be truncated.
  CHECK_FALSE(accepts({TOPS_FLOAT16, {}, {1 + 0x1.8p-11L}}, 80, 0x3c00));
  CHECK_FALSE(accepts({TOPS_FLOAT32, {}, {1}}, 80, encode(TOPS_FLOAT32, kNan)));
  CHECK_FALSE(accepts({TOPS_FLOAT32, {}, {kNan}}, 80, 0));
  CHECK_FALSE(accepts({TOPS_BOOL, {}, {1}}, 0, 0xff));
}

}  // namespace tops::conformance
