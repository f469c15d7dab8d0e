// The conformance runner: every op of the registry against an independent reference, through the C API.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tops::conformance {

enum class Depth {
  Quick,  // a sample of every op, in a few seconds
  Full    // every type, layout and size
};

struct Tally {
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t skipped = 0;
};

// Cases are counted once for each backend.
struct OpReport {
  std::string op{};
  Tally cases{};
  std::vector<std::string> failures{};      // the first few, each with all that a bug report needs
  std::vector<std::string> skip_reasons{};  // each reason once
};

struct Report {
  Tally cases{};
  std::vector<OpReport> ops;
};

struct Options {
  std::vector<std::string> backends{};  // empty: all of them
  std::vector<std::string> ops{};       // empty: all of them
  Depth depth = Depth::Quick;
  uint64_t seed = 1;
  std::function<void(const OpReport&)> on_op_done{};  // may be empty
};

// Throws a std::exception if `options` names an op or a backend that does not exist.
Report run(const Options& options);

}  // namespace tops::conformance
