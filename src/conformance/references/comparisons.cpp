// Ops that test their operands, and the one that replaces what passes a test.
#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

// A value v, a comparand c, and a tolerance.
struct Test {
  Real v;
  Real c;
  Real eps;
  tops_dtype precision;

  // Between the true values, rounded once. Only 64-bit integers need a Real, which may round twice.
  Real gap() const {
    const bool are_doubles = round_to(TOPS_FLOAT64, v) == v && round_to(TOPS_FLOAT64, c) == c;
    return round_to(precision,
                    std::abs(are_doubles ? static_cast<double>(v) - static_cast<double>(c) : v - c));
  }
};

struct Condition {
  const char* name;
  bool (*holds)(const Test&);
};

constexpr Condition kConditions[] = {
    {"within_eps", [](const Test& t) { return t.gap() <= round_to(t.precision, t.eps); }},
    {"beyond_eps", [](const Test& t) { return t.gap() > round_to(t.precision, t.eps); }},
    {"equal", [](const Test& t) { return t.v == t.c; }},
    {"not_equal", [](const Test& t) { return t.v != t.c; }},
    {"less", [](const Test& t) { return t.v < t.c; }},
    {"less_equal", [](const Test& t) { return t.v <= t.c; }},
    {"greater", [](const Test& t) { return t.v > t.c; }},
    {"greater_equal", [](const Test& t) { return t.v >= t.c; }},
    {"abs_less", [](const Test& t) { return std::abs(t.v) < t.c; }},
    {"abs_less_equal", [](const Test& t) { return std::abs(t.v) <= t.c; }},
    {"abs_greater", [](const Test& t) { return std::abs(t.v) > t.c; }},
    {"abs_greater_equal", [](const Test& t) { return std::abs(t.v) >= t.c; }},
    {"infinite", [](const Test& t) { return std::isinf(t.v); }},
    {"nan", [](const Test& t) { return std::isnan(t.v); }},
    {"finite", [](const Test& t) { return std::isfinite(t.v); }},
    {"not_finite", [](const Test& t) { return !std::isfinite(t.v); }},
};

void add_condition(std::vector<Formula>& formulas, const Condition& condition, const Attrs& more) {
  Attrs attrs = more;
  attrs.push_back(string_attr("condition", condition.name));
  const auto holds = [&condition](At a, Real c) {
    return condition.holds({a.x, c, a.problem->real("eps", 1e-5), a.typing.precision});
  };
  formulas.push_back({"match", comparison, [holds](At a) { return holds(a, a.y); }, {}, nullptr, attrs});
  formulas.push_back({"replace_if", replacement, [holds](At a) { return holds(a, a.z) ? a.y : a.x; },
                      [holds](At a) {
                        return holds(a, a.z) ? Derivatives{0, 1} : Derivatives{1, 0};
                      },
                      nullptr, attrs});
}

// Pairs on both sides of the tolerance, but not so near it that the order of the roundings matters.
void add_near_pairs(Plan& plan, const Attrs& attrs) {
  for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64}) {
    plan.always([&](Random& random) {
      Problem problem{.attrs = attrs};
      const Array y = random.array(type, {211}, Values::Ordinary);
      Reals x = y.values;
      for (Real& value : x) {
        const Real tolerance = problem.real("atol", 1e-8) + problem.real("rtol", 1e-5) * std::abs(value);
        value += tolerance * random.pick(std::array<Real, 4>{-1.1L, -0.9L, 0.9L, 1.1L});
      }
      problem.inputs = {from_values(type, y.shape, x), y};
      return problem;
    });
  }
}

Formula closeness(const Attrs& attrs) {
  const auto is_close = [](At a) {
    const Real rtol = a.problem->real("rtol", 1e-5);
    const Real atol = a.problem->real("atol", 1e-8);
    const bool equal_nan = a.problem->integer("equal_nan", 0) != 0;
    if (a.x == a.y || !std::isfinite(a.x) || !std::isfinite(a.y))
      return a.x == a.y || (equal_nan && std::isnan(a.x) && std::isnan(a.y));
    const tops_dtype type = a.typing.precision;
    const Real tolerance = round_to(type, atol) + round_to(type, rtol) * std::abs(round_to(type, a.y));
    const Real gap = Test{a.x, a.y, 0, type}.gap();
    return std::isinf(gap) ? std::abs(a.x - a.y) <= tolerance : gap <= round_to(type, tolerance);
  };
  return {.op = "isclose",
          .rule = comparison,
          .value = is_close,
          .attrs = attrs,
          .add_more_problems = add_near_pairs};
}

}  // namespace

void add_comparisons(References& references) {
  std::vector<Formula> formulas = {
      {"equal", comparison, [](At a) { return a.x == a.y; }},
      {"not_equal", comparison, [](At a) { return a.x != a.y; }},
      {"less", comparison, [](At a) { return a.x < a.y; }},
      {"less_equal", comparison, [](At a) { return a.x <= a.y; }},
      {"greater", comparison, [](At a) { return a.x > a.y; }},
      {"greater_equal", comparison, [](At a) { return a.x >= a.y; }},
      {"logical_and", comparison, [](At a) { return a.x != 0 && a.y != 0; }},
      {"logical_or", comparison, [](At a) { return a.x != 0 || a.y != 0; }},
      {"logical_xor", comparison, [](At a) { return (a.x != 0) != (a.y != 0); }},
      {"logical_not", comparison, [](At a) { return a.x == 0; }},
      closeness({}),
      closeness({float_attr("rtol", 0.5), float_attr("atol", 0), bool_attr("equal_nan", true)}),
      closeness({float_attr("rtol", 0), float_attr("atol", 1)}),
  };
  for (const Condition& condition : kConditions) add_condition(formulas, condition, {});
  for (const size_t uses_eps : {0, 1}) add_condition(formulas, kConditions[uses_eps], {float_attr("eps", 1)});
  add_formulas(references, formulas);
}

}  // namespace tops::conformance
