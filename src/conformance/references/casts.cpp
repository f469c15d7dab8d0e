// Conversions, for every pair of types.
#include <algorithm>

#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

// The result is rounded here, so that nothing but rounding once is accepted.
Real convert(At a, bool saturate) {
  const tops_dtype to = a.typing.result;
  if (is_integer(to) && !is_float(a.problem->inputs[0].dtype) && !saturate) return a.x;  // to be wrapped
  if (is_float(to) && saturate) return round_to(to, std::clamp(a.x, lowest(to), highest(to)));
  return round_to(to, a.x);
}

// With no dtype the output decides the type, and x is broadcast to it.
void add_given_outputs(Plan& plan, const Attrs& attrs) {
  for (const tops_dtype from : kAllTypes) {
    for (const Shape& shape : std::vector<Shape>{{}, {35}, {9, 1}, {9, 35}}) {
      plan.add([&](Random& random) {
        Problem problem{
            .attrs = attrs, .inputs = {random.array(from, shape, Values::Ordinary)}, .all_layouts = true};
        problem.output = {random.pick(kAllTypes), {9, 35}};
        return problem;
      });
    }
    plan.add([&](Random&) {
      return Problem{.attrs = attrs,
                     .inputs = {scalar(TOPS_FLOAT64, 2.5)},
                     .output = {from, {9, 35}},
                     .all_layouts = true};
    });
  }
}

void add_from_storage_problems(Plan& plan, const Attrs& attrs) {
  for (const tops_dtype from : kStorageTypes) {
    plan.add([&](Random&) { return Problem{.attrs = attrs, .inputs = {every_pattern(from)}}; });
  }
}

Formula conversion(const char* op, tops_dtype to, bool saturate) {
  Formula formula{op, converted, [saturate](At a) { return convert(a, saturate); },
                  [](At) { return Derivatives{1}; }};
  if (saturate) formula.attrs.push_back(bool_attr("saturate", true));
  if (to != TOPS_DTYPE_NONE) formula.attrs.push_back(dtype_attr("dtype", to));
  formula.add_more_problems = to == TOPS_DTYPE_NONE ? add_given_outputs : add_from_storage_problems;
  return formula;
}

}  // namespace

void add_casts(References& references) {
  std::vector<Formula> formulas;
  for (const bool saturate : {false, true}) {
    for (const tops_dtype to : kAllTypes) formulas.push_back(conversion("cast", to, saturate));
    for (const tops_dtype to : kStorageTypes) formulas.push_back(conversion("cast", to, saturate));
    formulas.push_back(conversion("cast", TOPS_DTYPE_NONE, saturate));
    // copy is cast but for crossing devices, so it is tried mostly on what it is for: layouts.
    formulas.push_back(conversion("copy", saturate ? TOPS_FLOAT16 : TOPS_DTYPE_NONE, saturate));
  }
  add_formulas(references, formulas);
}

}  // namespace tops::conformance
