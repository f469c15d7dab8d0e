// Tests of one number, and choices between numbers.
#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

Typing tested(const Problem& /*problem*/) { return {TOPS_BOOL}; }

Real without_specials(At a) {
  const Real most = highest(a.typing.result);
  if (std::isnan(a.x)) return a.attr("nan", 0);
  return std::isfinite(a.x) ? a.x : a.x > 0 ? a.attr("posinf", most) : a.attr("neginf", -most);
}

Derivatives where_finite(At a) { return {std::isfinite(a.x) ? 1.0L : 0}; }

// Most conditions become bools, and the first operand's values go to the second.
void with_condition(Problem& problem, Random& random) {
  Array& condition = problem.inputs[0];
  if (problem.gradients != Gradients::Differences && random.below(50) == 0) return;
  if (!problem.inputs[1].is_scalar && problem.inputs[1].shape == condition.shape)
    problem.inputs[1] = condition;
  condition = condition.is_scalar ? scalar(TOPS_BOOL, random.below(2))
                                  : random.array(TOPS_BOOL, condition.shape, Values::Ordinary);
}

}  // namespace

void add_selection(References& references) {
  const Attrs replacements = {float_attr("nan", 3), float_attr("posinf", 100), float_attr("neginf", -0.5)};
  // clang-format off
  add_formulas(references, {
      {"isnan", tested, [](At a) { return std::isnan(a.x); }},
      {"isinf", tested, [](At a) { return std::isinf(a.x); }},
      {"isfinite", tested, [](At a) { return std::isfinite(a.x); }},
      {"signbit", tested, [](At a) { return std::signbit(a.x); }},
      {"nan_to_num", same_number, without_specials, where_finite},
      {"nan_to_num", same_number, without_specials, where_finite, nullptr, replacements},
      {.op = "where", .rule = selected, .value = [](At a) { return a.x != 0 ? a.y : a.z; },
       .derivatives = [](At a) { return Derivatives{0, a.x, 1 - a.x}; }, .adapt = with_condition},
  });
  // clang-format on
}

}  // namespace tops::conformance
