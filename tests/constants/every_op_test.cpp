// Every op, on the conformance runner's problems, with operands that are constants whose plain elements have
// been dropped. A kernel that read them without asking would find zeros.
#include <map>

#include "conformance/reference.h"
#include "constants/support.h"
#include "graph/posed_problem.h"

namespace tops::test {
namespace {

using conformance::Problem;

// A constant with the values of `x`. Only whole pages are dropped, so it has a margin on both sides.
Tensor dropped(const Tensor& x) {
  if (!x || tops_tensor_kind(x.get()) != TOPS_KIND_DENSE) return x;
  const int64_t margin = sysconf(_SC_PAGESIZE) / tops_dtype_size(x.dtype());
  const auto middle = [&](const Tensor& whole) {
    return whole.slice(0, margin, margin + x.count()).reshape(x.shape());
  };
  const Tensor plain = Tensor::create(x.dtype(), {x.count() + 2 * margin});
  std::memset(tops_tensor_data(plain.get()), 0, byte_count(plain));
  Command("copy").forward({x}, {middle(plain)});
  const Tensor frozen = constant(plain);
  run("probe_form", {frozen});
  return middle(frozen);
}

Tensor row_major(const Tensor& x) {
  return x && tops_tensor_kind(x.get()) == TOPS_KIND_DENSE ? run("copy", {x}) : x;
}

class Posed : PosedProblem {
 public:
  using PosedProblem::PosedProblem;

  // The outputs, and then the gradients, for which the first output is its own seed.
  std::vector<std::string> results(Tensor (*convert)(const Tensor&)) const {
    const auto converted = [&](Tensors tensors) {
      std::ranges::transform(tensors, tensors.begin(), convert);
      return tensors;
    };
    Tensors all = command_.forward(converted(inputs_), {first_output()}, {}, ~uint64_t{0});
    if (wanted(all[0]) != 0 && !problem_.output) {
      const Tensors gradients =
          command_.backward(converted(seeds(all)), converted(inputs_), converted(all), wanted(all[0]));
      all.insert(all.end(), gradients.begin(), gradients.end());
    }
    std::vector<std::string> bits;
    for (const Tensor& x : all) bits.push_back(x ? bits_of(x) : "");
    return bits;
  }
};

TEST_CASE("every op reads a constant whose plain elements have been dropped, forward and backward") {
  const FormsState& state = fresh_forms_state();
  std::map<std::string, int64_t> checked_by_op;
  for (const auto& reference : conformance::all_references()) {
    if (!is_built(built_in_op(reference->op()))) continue;
    int64_t checked = 0;
    const auto attempt = [&](const Problem& problem, int64_t /*number*/, conformance::Random&) {
      if (!is_built(problem)) return;
      const Posed posed(problem, conformance::placements()[0].first);
      std::vector<std::string> expected;
      try {
        expected = posed.results(row_major);
      } catch (const Error&) {
        return;  // some problems are posed to be refused
      }
      INFO(conformance::to_text(problem));
      CHECK((posed.results(dropped) == expected));
      ++checked;
    };
    // A seed picks a sample of the problems, which may have none of this build's types.
    for (uint64_t seed = 1; seed <= 50 && checked == 0; ++seed) {
      conformance::Plan problems(built_in_op(std::string(reference->op()).c_str()), false, seed, attempt);
      reference->add_problems(problems);
    }
    checked_by_op[std::string(reference->op())] += checked;
  }
  for (const auto& entry : checked_by_op) {
    INFO(entry.first);
    CHECK(entry.second > 0);
  }
  CHECK(state.restores > tops_op_count());
}

}  // namespace
}  // namespace tops::test
