// Part of every Catch2 program. It appends each skip to the file in TENSOROPS_SKIP_LOG, for check.py. The
// programs' own output would not do: scripts hide it, and MPI's ranks interleave theirs.
#include <algorithm>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/interfaces/catch_interfaces_config.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#include <cstdlib>
#include <fstream>

namespace {

class SkipLog final : public Catch::EventListenerBase {
 public:
  using EventListenerBase::EventListenerBase;

  void testCaseStarting(const Catch::TestCaseInfo& info) override {
    case_ = info.name;
    if (info.okToFail()) log("it is allowed to fail");
  }

  void assertionEnded(const Catch::AssertionStats& stats) override {
    const Catch::AssertionResult& result = stats.assertionResult;
    if (result.getResultType() == Catch::ResultWas::ExplicitSkip) log(std::string(result.getMessage()));
  }

 private:
  void log(std::string reason) const {
    if (path_.empty()) return;
    std::ranges::replace(reason, '\n', ' ');
    const std::string line = std::string(m_config->name()) + '\t' + case_ + '\t' + reason + '\n';
    std::ofstream(path_, std::ios::app) << line;
  }

  static std::string path() {
    const char* chosen = std::getenv("TENSOROPS_SKIP_LOG");  // NOLINT(concurrency-mt-unsafe)
    return chosen != nullptr ? chosen : "";
  }

  std::string path_ = path();
  std::string case_;
};

}  // namespace

CATCH_REGISTER_LISTENER(SkipLog)
