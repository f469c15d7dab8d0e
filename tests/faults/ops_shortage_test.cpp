// Every op of the registry, on the conformance runner's problems, with every allocation failing in turn.
#include <catch2/generators/catch_generators_range.hpp>

#include "conformance/reference.h"
#include "faults/shortage.h"
#include "graph/posed_problem.h"

namespace tops::test {
namespace {

using conformance::Problem;

class Posed : PosedProblem {
 public:
  using PosedProblem::PosedProblem;

  // On a new stream, which has no scratch memory yet. Each float output is its own gradient. Returns
  // whether there was a backward pass.
  bool run(Shortage& call) const {
    const auto stream = call.stream(kTeam);
    const Tensors outputs = call.forward(command_.get(), stream.get(), inputs_, {first_output()});
    call.note(outputs);
    const auto seed = std::ranges::find_if(outputs, has_gradient, &Tensor::dtype);
    if (seed == outputs.end() || wanted(*seed) == 0) return false;
    std::vector<tops_tensor*> seeds;
    for (const Tensor& output : outputs)
      seeds.push_back(has_gradient(output.dtype()) ? output.get() : nullptr);
    const std::vector<tops_tensor*> in = handles(inputs_);
    const std::vector<tops_tensor*> out = handles(outputs);
    call.note(call.fill(Tensors(in.size()), [&](tops_tensor** gradients, int32_t count) {
      return tops_backward(command_.get(), stream.get(), seeds.data(), count_of(seeds), in.data(), count,
                           out.data(), count_of(out), gradients, count, wanted(*seed), 0);
    }));
    return true;
  }
};

TEST_CASE("every op survives the failure of each allocation, forward and backward") {
  NEEDS_HEAP();
  static const conformance::References references = conformance::all_references();
  start_team();
  const tops_op* op = tops_op_at(GENERATE(range(0, tops_op_count())));
  if (!is_built(op)) return;
  const tops_op_info& info = *tops_op_describe(op);
  int64_t forwards = 0;
  int64_t backwards = 0;
  const auto attempt = [&](const Problem& problem, int64_t number, conformance::Random&) {
    if (!is_built(problem)) return;
    const auto placements = conformance::placements();
    const conformance::Placement& placement = placements[number % placements.size()];
    INFO(conformance::to_text(problem) << ", " << placement.name);
    try {
      const Posed posed(problem, placement.first);
      bool has_backward = false;
      fail_each_allocation([&](Shortage& call) { has_backward = posed.run(call); });
      ++forwards;
      backwards += has_backward ? 1 : 0;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): some problems are posed to be refused
    }
  };
  const auto is_covered = [&] {
    return (info.flags & TOPS_OP_DIFFERENTIABLE) != 0 ? backwards > 0 : forwards > 0;
  };
  // A seed picks a sample of the problems, which may have none with a gradient, or none of this build's
  // types.
  for (uint64_t seed = 1; seed <= 50 && !is_covered(); ++seed) {
    conformance::Plan problems(op, false, seed, attempt);
    for (const auto& reference : references) {
      if (reference->op() == std::string_view(info.name)) reference->add_problems(problems);
    }
  }
  INFO(info.name);
  CHECK(is_covered());
}

}  // namespace
}  // namespace tops::test
