// Has the conformance runner judge one problem on the device under test.
#pragma once

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "backends/gpu/support.h"
#include "conformance/session.h"

namespace tops::conformance {

inline const Target& target() {
  static const Target found = [] {
    int32_t index = 0;
    while (tops_backend_at(index)->name != test::device_type()) ++index;
    return Target(*tops_backend_at(index));
  }();
  return found;
}

// Both passes, contiguous and in one other placement unless the problem asks for all.
inline void check(const Problem& posed) {
  const Problem problem = target().flushes_subnormals ? without_subnormals(posed) : posed;
  static const References references = all_references();
  const auto reference = std::ranges::find_if(
      references, [&](const auto& each) { return std::string_view(each->op()) == problem.op; });
  Random random(problem.input(0).bits.size());
  OpReport report;
  Session session(**reference, problem, "tests/backends/gpu", random, {&target(), 1}, report);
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
inline tops_dtype wide() { return test::device_type() == "metal" ? TOPS_FLOAT32 : TOPS_FLOAT64; }

inline Array values(tops_dtype type, const Shape& shape, Values kind = Values::Special) {
  static Random random(1);
  return random.array(type, shape, kind);
}

inline Problem forward_only(Problem problem) {
  problem.gradients = Gradients::None;
  return problem;
}

}  // namespace tops::conformance
