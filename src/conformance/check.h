// The conformance runner: it tests every op on every backend against an independent reference, through the C
// API. `tensorops check` and the tests call it.
//
// An op's reference poses problems (attributes and input values) and gives their exact results. The runner
// calls the library on each problem in several memory layouts and with several thread counts, and compares
// each element with the exact one under the op's error bound.
//
//   number.h, array.h           element types and arrays, in long double
//   samples.h                   random and special input values
//   problem.h                   a Problem, and its Exact results
//   reference.h                 the interface of a Reference, and the Plan that takes its problems
//   references/                 the references of the built-in ops; see references/families.h
//   layout.h, memory.h          strided buffers with guard bytes, on any device
//   trial.h                     one call of the library, checked for stray writes and repeatable bits
//   judge.h                     the comparison of a result with its error bound
//   differences.h               gradients by finite differences
//   session.h                   all the calls for one problem, and the count of passes and failures
//   forward.cpp, backward.cpp   which calls each pass is tested with
//
//   const Report report = run({.backends = {"avx2"}, .ops = {"softmax"}, .depth = Depth::Full});
//   for (const std::string& failure : report.ops[0].failures) std::cerr << failure << std::endl;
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
