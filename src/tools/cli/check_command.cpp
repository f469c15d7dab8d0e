// `tensorops check`.
#include <sys/utsname.h>
#include <tensorops/tensorops.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <array>
#include <iomanip>
#include <iostream>
#include <stdexcept>

#include "conformance/check.h"
#include "tools/cli/commands.h"

namespace tops::tools {
namespace {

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

int run_check(conformance::Options options) {
  print_system();
  options.on_op_done = print_op;
  const conformance::Tally cases = conformance::run(options).cases;
  std::cout << cases << '\n';
  if (cases.passed + cases.failed == 0) throw std::runtime_error("nothing could be checked");
  return cases.failed == 0 ? 0 : 1;
}

}  // namespace tops::tools
