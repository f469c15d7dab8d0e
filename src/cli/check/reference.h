// What the runner needs to know of an op, beyond the registry.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cli/check/problem.h"
#include "cli/check/samples.h"

namespace tops::conformance {

// Takes an op's problems. Each is made only if it is run, from random numbers that depend on nothing but the
// seed, the op and the problem's number.
class Plan {
 public:
  using Maker = std::function<Problem(Random&)>;

  Plan(const tops_op* op, bool full, uint64_t seed,
       std::function<void(const Problem&, int64_t, Random&)> run);

  const tops_op* op() const { return op_; }

  // Runs at every depth.
  void always(const Maker& make) { offer(make, 1); }
  // Runs with a chance of one in `one_in` at full depth, and seldom at quick depth.
  void add(const Maker& make, int64_t one_in = 1) { offer(make, full_ ? one_in : one_in * kQuickOneIn); }
  // Likewise, but too costly for quick depth.
  void add_big(const Maker& make, int64_t one_in = 1) { offer(make, full_ ? one_in : 0); }

 private:
  static constexpr int64_t kQuickOneIn = 8;

  void offer(const Maker& make, int64_t one_in);

  const tops_op* op_;
  bool full_;
  uint64_t seed_;
  int64_t number_ = 0;
  std::function<void(const Problem&, int64_t, Random&)> run_;
};

class Reference {
 public:
  explicit Reference(const char* op) : op_(op) {}
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;
  virtual ~Reference() = default;

  const char* op() const { return op_; }

  virtual void pose(Plan& plan) const = 0;
  // An entry for each output. Throws Refusal if there is no answer.
  virtual Exacts forward(const Problem& problem) const = 0;
  // An entry for each input; those that are not float tensors are ignored. Empty if the op has no gradient.
  virtual Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const = 0;

 private:
  const char* op_;
};

// An op that picks from the output of another, and must repeat that op's bits on the same backend.
class Selection : public Reference {
 public:
  using Reference::Reference;

  virtual Problem source(const Problem& problem) const = 0;
  virtual Exacts select(const Problem& problem, const Reals& source_values) const = 0;
  virtual Exacts source_forward(const Problem& source) const = 0;

  Exacts forward(const Problem& problem) const final {
    return select(problem, source_forward(source(problem))[0].values);
  }
};

// An op may have several, one for each setting of its attributes.
using References = std::vector<std::unique_ptr<const Reference>>;

References all_references();

}  // namespace tops::conformance
