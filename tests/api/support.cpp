#include "api/support.h"

#include <algorithm>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#include <cstdlib>
#include <numeric>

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

std::string refusal(const std::function<void()>& call, tops_code code, Words words) {
  try {
    call();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() != code) return "code " + std::to_string(error.code()) + ": " + message;
    for (const char* word : words) {
      if (message.find(word) == std::string::npos) return std::string("no \"") + word + "\" in: " + message;
    }
    return "as expected";
  }
  return "the call succeeded";
}

std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "the call succeeded";
}

Tensor counting(const Shape& shape, float first) {
  Tensor x = Tensor::create(TOPS_FLOAT32, shape);
  std::iota(x.data<float>(), x.data<float>() + x.count(), first);
  return x;
}

Tensor filled(const Shape& shape, float value) {
  Tensor x = Tensor::create(TOPS_FLOAT32, shape);
  std::fill_n(x.data<float>(), x.count(), value);
  return x;
}

Tensor floats(const Floats& values) { return Tensor::of({std::ssize(values)}, values); }

}  // namespace tops::test
