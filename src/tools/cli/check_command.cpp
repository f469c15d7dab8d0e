#include <sys/utsname.h>
#include <tensorops/tensorops.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <array>
#include <charconv>
#include <iomanip>
#include <iostream>

#include "conformance/check.h"
#include "tools/cli/commands.h"

namespace tops::cli {
namespace {

uint64_t parse_seed(const std::string& text) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || *end != '\0') {
    throw UsageError("--seed takes a whole number from 0 to 2^64 - 1, not '" + text + "'");
  }
  return seed;
}

conformance::Options parse_options(const Strings& arguments) {
  conformance::Options options;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    const std::string name = word.substr(0, word.find('='));
    // An option's value follows an equals sign, or is the next argument.
    const auto value = [&] {
      if (name != word) return word.substr(name.size() + 1);
      if (++i == arguments.size()) throw UsageError(name + " needs a value");
      return arguments[i];
    };
    if (word == "--full") {
      options.depth = conformance::Depth::Full;
    } else if (name == "--backend") {
      options.backends.push_back(value());
    } else if (name == "--seed") {
      options.seed = parse_seed(value());
    } else if (word.starts_with('-')) {
      throw UsageError("check has no option '" + word + "'");
    } else {
      options.ops.push_back(word);
    }
  }
  return options;
}

std::ostream& operator<<(std::ostream& out, const conformance::Tally& cases) {
  return out << cases.passed << " passed, " << cases.failed << " failed, " << cases.skipped << " skipped";
}

// With a failure's own line, this is all that a bug report needs.
void print_system() {
  utsname system{};
  uname(&system);
  std::cout << "tensorops " << tops_version() << " on " << system.sysname << ' ' << system.release << ' '
            << system.machine;
#ifdef __APPLE__
  std::array<char, 128> chip{};  // which is the GPU too
  size_t size = chip.size() - 1;
  sysctlbyname("machdep.cpu.brand_string", chip.data(), &size, nullptr, 0);
  std::cout << ", " << chip.data();
#endif
  std::cout << '\n' << std::flush;
}

void print_op(const conformance::OpReport& report) {
  const char* verdict = report.cases.failed > 0 ? "FAIL" : report.cases.passed > 0 ? "ok" : "skip";
  std::cout << std::left << std::setw(6) << verdict << std::setw(20) << report.op << ' ' << report.cases
            << '\n';
  for (const std::string& failure : report.failures) std::cout << "      " << failure << '\n';
  for (const std::string& reason : report.skip_reasons) std::cout << "      skipped: " << reason << '\n';
  std::cout.flush();
}

}  // namespace

int run_check(const Strings& arguments) {
  conformance::Options options = parse_options(arguments);
  print_system();
  options.on_op_done = print_op;
  const conformance::Tally cases = conformance::run(options).cases;
  std::cout << cases << '\n';
  if (cases.passed + cases.failed == 0) throw std::runtime_error("nothing could be checked");
  return cases.failed == 0 ? 0 : 1;
}

}  // namespace tops::cli
