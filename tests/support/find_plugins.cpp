#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#include <cstdlib>

namespace tops::test {
namespace {

// Discovery runs on the first call, so this must come before any test.
class FindTestPlugins : public Catch::EventListenerBase {
 public:
  using EventListenerBase::EventListenerBase;
  void testRunStarting(const Catch::TestRunInfo&) override {
    setenv("TENSOROPS_PLUGIN_PATH", BINARY_FOLDER "/plugins", 1);
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(FindTestPlugins)

}  // namespace tops::test
