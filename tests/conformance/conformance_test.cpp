// Every op of the registry, on every CPU tier, at full depth. tests/backends/cuda has the other devices.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include <tensorops/tensorops.h>

#include "conformance/check.h"

namespace tops::conformance {

TEST_CASE("every op agrees with its reference") {
  const char* op = tops_op_describe(tops_op_at(GENERATE(range(0, tops_op_count()))))->name;
  std::vector<std::string> tiers;
  for (int32_t i = 0; const tops_backend_info* backend = tops_backend_at(i); ++i) {
    if (backend->device_type == std::string("cpu")) tiers.emplace_back(backend->name);
  }
  const OpReport report = run({.backends = tiers, .ops = {op}, .depth = Depth::Full}).ops.at(0);
  INFO(op << ": " << report.cases.passed << " passed, " << report.cases.failed << " failed");

  for (const std::string& failure : report.failures) FAIL_CHECK(failure);
  CHECK(report.cases.failed == 0);
  // A tier that declined a problem, or an op with no reference, would otherwise pass unseen.
  for (const std::string& reason : report.skip_reasons) {
    INFO(reason);
    CHECK((reason.ends_with("is left out of this build") || reason.ends_with("long double")));
  }
  CHECK((report.cases.passed > 0 || report.cases.skipped > 0));
}

}  // namespace tops::conformance
