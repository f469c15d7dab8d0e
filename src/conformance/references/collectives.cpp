// Collectives over the process alone, where each is a copy. tests/distributed has several ranks.
#include <string_view>

#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"

namespace tops::conformance {
namespace {

void add_problems(Plan& plan, std::string_view op) {
  const bool has_axis = op == "all_gather" || op == "reduce_scatter" || op == "all_to_all";
  const auto make = [=](tops_dtype type, const Shape& shape) {
    return [=](Random& random) {
      Problem problem{.attrs = {int_attr("communicator", 0)},
                      .inputs = {random.array(type, shape, Values::Ordinary)}};
      if (has_axis) problem.attrs.push_back(int_attr("axis", random.below(std::ssize(shape))));
      if (op == "all_to_all") problem.attrs.push_back(int_attr("concat_axis", -1));
      if (op.find("reduce") == std::string_view::npos) return problem;
      const char* reduction = random.pick(std::array{"sum", "mean", "max", "min"});
      problem.attrs.push_back(string_attr("reduction", reduction));
      if (reduction == std::string_view("max") || reduction == std::string_view("min"))
        problem.gradients = Gradients::None;
      return problem;
    };
  };
  for (const tops_dtype type : kAllTypes) {
    for (const Shape& shape : {Shape{5}, Shape{3, 0}, Shape{2, 3, 70}}) plan.add(make(type, shape));
  }
  plan.always(make(TOPS_FLOAT32, {4, 3}));
}

Moves copy(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const std::string_view reduction = problem.string("reduction", "");
  if (reduction == "sum" && x.dtype == TOPS_BOOL) throw Refusal{"bools have no sum"};
  if (reduction == "mean" && !is_float(x.dtype)) throw Refusal{"only floats have a mean"};
  return moves_of(x.dtype, x.shape, [&](const Shape& at) { return Source{0, index_at(x.shape, at)}; });
}

Exacts forward(const Problem& problem) {
  Exact out = moved(problem, copy(problem));
  // As for `sum`, which does not say what sign a zero has.
  const std::string_view reduction = problem.string("reduction", "sum");
  out.signed_zeros = std::string_view(problem.op).find("reduce") == std::string_view::npos ||
                     reduction == "max" || reduction == "min";
  return {out};
}

}  // namespace

void add_collectives(References& references) {
  for (const char* op : {"all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter", "all_to_all"})
    add_reference(
        references, op, [op](Plan& plan) { add_problems(plan, op); }, forward,
        [](const Problem& problem, const Array& grad) { return moved_back(problem, copy(problem), grad); });
}

}  // namespace tops::conformance
