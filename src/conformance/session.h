// Runs one problem's calls on every backend, and counts passes and failures.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "conformance/check.h"
#include "conformance/judge.h"
#include "conformance/reference.h"
#include "conformance/trial.h"

namespace tops::conformance {

// A judge for each result of a call that is wanted.
using Judges = std::vector<std::optional<Judge>>;

// Says what is wrong with a call's results, or "".
using Inspector = std::function<std::string(const Arrays& results, size_t target)>;

inline double summing_ulps(const Exact& exact) {
  return exact.summed ? tops_op_describe(client::built_in_op("sum"))->forward_ulps : 0;
}

class Session {
 public:
  // `origin` says how to pose the problem again. All the references must outlive this.
  Session(const Reference& reference, const Problem& problem, std::string origin, Random& random,
          std::span<const Target> targets, OpReport& report);

  const Reference& reference() const { return reference_; }
  const Problem& problem() const { return problem_; }
  const tops_op* op() const { return op_; }
  const tops_op_info& info() const { return *tops_op_describe(op_); }
  Random& random() { return random_; }
  std::span<const Target> targets() const { return targets_; }

  // Marks exact results for targets that flush subnormals, which never share a session with others.
  Exacts allow_flushing(Exacts results) const;

  // A random placement other than the contiguous one.
  const Placement& any_placement(const Call& call);

  // One case for each backend. `what` names the check in a failure.
  void expect(const std::string& what, const Call& call, const Placement& placement,
              const Inspector& inspect);
  void expect_within_bounds(const std::string& what, const Call& call, const Placement& placement,
                            Judges& judges);
  // Likewise in each of the problem's placements, where alignment must not change a bit. `judges` has an
  // entry for each backend, or one for all. Returns each backend's results in the contiguous placement.
  std::vector<Arrays> expect_in_placements(const std::string& what, const Call& call,
                                           std::span<Judges> judges);
  void expect_refusal(const std::string& what, const Call& call);
  // One case; it passed if `fault` is empty.
  void record(const std::string& what, const std::string& fault);
  // Skips the problem and returns true, if one of these types is not available.
  bool skip_for(const std::vector<tops_dtype>& types);

 private:
  void record(const std::string& what, const Target& target, const Placement& placement,
              const std::string& fault);

  const Reference& reference_;
  const Problem& problem_;
  std::string origin_;
  Random& random_;
  std::span<const Target> targets_;
  OpReport& report_;
  const tops_op* op_;
  bool has_failed_ = false;
};

// What is wrong with the first result that a judge rejects, or "".
std::string inspect(const Call& call, const Arrays& results, Judges& judges);
// Where results differ from those that the library gave `earlier`, or "".
std::string compare_bits(const Call& call, const Arrays& results, const Arrays& earlier, const char* when);

// Any of the operands in `mask` that a result of this type and shape can overwrite, or null.
const Array* overwritable(const std::vector<Operand>& operands, uint64_t mask, const Exact& result,
                          Random& random);

void count_skip(OpReport& report, const std::string& reason, int64_t cases);

// Returns the exact outputs, or nothing if the problem was skipped or has no answer.
Exacts check_forward(Session& session);
void check_backward(Session& session, const Exacts& outputs);

}  // namespace tops::conformance
