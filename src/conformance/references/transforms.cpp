// Ops whose result has the type of their operand.
#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

Real reciprocal(At a) { return a.x == 0 && is_integer(a.typing.result) ? 0 : 1 / a.x; }

Real lower_bound(At a) { return a.problem->input(1) ? a.y : -kInf; }
Real upper_bound(At a) { return a.problem->input(2) ? a.z : kInf; }

Real clip(At a) {
  if (std::isnan(a.x) || std::isnan(a.y) || std::isnan(a.z)) return kNan;
  const Real raised = is_below(a.x, lower_bound(a)) ? lower_bound(a) : a.x;
  return is_below(upper_bound(a), raised) ? upper_bound(a) : raised;
}

Derivatives clip_derivatives(At a) {
  // The result is then that NaN, and neither x nor min.
  if (std::isnan(upper_bound(a))) return {};
  if (lower_bound(a) <= a.x && a.x <= upper_bound(a)) return {1, 0, 0};
  if (a.x > upper_bound(a) || lower_bound(a) > upper_bound(a)) return {0, 0, 1};
  return a.x < lower_bound(a) ? Derivatives{0, 1, 0} : Derivatives{};
}

}  // namespace

void add_transforms(References& references) {
  // clang-format off
  add_formulas(references, {
      {"abs", same_number, [](At a) { return std::abs(a.x); }, [](At a) { return Derivatives{sign(a.x)}; }},
      {.op = "sign", .rule = same_number, .value = [](At a) { return sign(a.x); }, .derivatives = flat,
       .signed_zeros = false},
      {"negative", same_number, [](At a) { return -a.x; }, [](At) { return Derivatives{-1}; }},
      {"ceil", same_number, [](At a) { return std::ceil(a.x); }, flat},
      {"floor", same_number, [](At a) { return std::floor(a.x); }, flat},
      {"trunc", same_number, [](At a) { return std::trunc(a.x); }, flat},
      {"round", same_number, [](At a) { return std::rint(a.x); }, flat},
      {"round", same_number, [](At a) { return std::round(a.x); }, flat, nullptr, {string_attr("ties", "away")}},
      {"square", same_number, [](At a) { return a.x * a.x; }, [](At a) { return Derivatives{2 * a.x}; },
       [](Bits x, Bits) { return x * x; }},
      {"cube", same_number, [](At a) { return a.x * a.x * a.x; }, [](At a) { return Derivatives{3 * a.x * a.x}; },
       [](Bits x, Bits) { return x * x * x; }},
      {"reciprocal", same_number, reciprocal, [](At a) { return Derivatives{-1 / (a.x * a.x)}; }},
      {"ones_like", same_type, [](At) { return Real{1}; }, flat},
      {"one_minus", same_number, [](At a) { return 1 - a.x; }, [](At) { return Derivatives{-1}; }},
      {"times_one_minus", same_number, [](At a) { return a.x * (1 - a.x); },
       [](At a) { return Derivatives{1 - 2 * a.x}; }, [](Bits x, Bits) { return x * (1 - x); }},
      {"clip", bounded, clip, clip_derivatives},
  });
  // clang-format on
}

}  // namespace tops::conformance
