// What the runner needs to know of an op, beyond the registry.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "conformance/problem.h"
#include "conformance/samples.h"

namespace tops::conformance {

// An op's test plan, which a reference adds its problems to. It has nothing to do with a graph's tops_plan.
// A problem is made only if it is run, from random numbers that depend on nothing but the seed, the op and
// the problem's number.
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

  // Has `adapt` change each later problem. Null stops that.
  void adapt_with(void (*adapt)(Problem&, Random&)) { adapt_ = adapt; }

 private:
  static constexpr int64_t kQuickOneIn = 8;

  void offer(const Maker& make, int64_t one_in);

  const tops_op* op_;
  bool full_;
  uint64_t seed_;
  int64_t number_ = 0;
  void (*adapt_)(Problem&, Random&) = nullptr;
  std::function<void(const Problem&, int64_t, Random&)> run_;
};

class Reference {
 public:
  explicit Reference(const char* op) : op_(op) {}
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;
  virtual ~Reference() = default;

  const char* op() const { return op_; }

  // Adds the op's test problems to `plan`.
  virtual void add_problems(Plan& plan) const = 0;
  // An entry for each output. Throws Refusal if there is no answer.
  virtual Exacts forward(const Problem& problem) const = 0;
  // An entry for each input; those that are not float tensors are ignored. Empty if the op has no gradient.
  virtual Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const = 0;

 private:
  const char* op_;
};

// A Reference made of three functions. `backward` may be empty.
class FunctionReference final : public Reference {
 public:
  using AddProblems = std::function<void(Plan&)>;
  using Forward = std::function<Exacts(const Problem&)>;
  using Backward = std::function<Exacts(const Problem&, const Array& grad)>;

  FunctionReference(const char* op, AddProblems add_problems, Forward forward, Backward backward)
      : Reference(op),
        add_problems_(std::move(add_problems)),
        forward_(std::move(forward)),
        backward_(std::move(backward)) {}

  void add_problems(Plan& plan) const override { add_problems_(plan); }
  Exacts forward(const Problem& problem) const override { return forward_(problem); }
  Exacts backward(const Problem& problem, const Arrays& /*outputs*/, const Arrays& grads) const override {
    return backward_ ? backward_(problem, grads[0]) : Exacts();
  }

 private:
  AddProblems add_problems_;
  Forward forward_;
  Backward backward_;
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

void add_reference(References& references, const char* op, FunctionReference::AddProblems add_problems,
                   FunctionReference::Forward forward, FunctionReference::Backward backward = {});

References all_references();

}  // namespace tops::conformance
