#include "conformance/reference.h"

#include <string_view>
#include <utility>

#include "client/handles.h"
#include "conformance/references/families.h"

namespace tops::conformance {

Plan::Plan(const tops_op* op, bool full, uint64_t seed,
           std::function<void(const Problem&, int64_t, Random&)> run)
    : op_(op), full_(full), seed_(seed), run_(std::move(run)) {
  for (const char letter : std::string_view(tops_op_describe(op)->name))
    seed_ = Random(seed_).next() + letter;
}

void Plan::offer(const Maker& make, int64_t one_in) {
  Random random(Random(seed_ + ++number_).next());
  if (one_in == 0 || random.below(one_in) != 0) return;
  Problem problem = make(random);
  if (adapt_ != nullptr) adapt_(problem, random);
  problem.op = client::unqualified(tops_op_describe(op_)->name);
  problem.all_layouts = problem.all_layouts && full_;
  run_(problem, number_, random);
}

void add_reference(References& references, const char* op, FunctionReference::AddProblems add_problems,
                   FunctionReference::Forward forward, FunctionReference::Backward backward) {
  references.push_back(std::make_unique<FunctionReference>(op, std::move(add_problems), std::move(forward),
                                                           std::move(backward)));
}

References all_references() {
  References references;
  add_all(references);
  return references;
}

}  // namespace tops::conformance
