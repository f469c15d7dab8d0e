#include "properties/domains.h"

#include <algorithm>

#include "client/handles.h"
#include "properties/examples.h"

namespace tops::conformance {
namespace {

using Names = std::initializer_list<std::string_view>;

// A product of a few of these is far from the ends of float32's range.
bool is_moderate(Real value) {
  return value == 0 || (std::abs(value) >= 0x1p-40L && std::abs(value) <= 0x1p20L);
}

// A few steps of a recurrence on these neither overflow nor lose every digit.
bool is_ordinary(Real value) { return is_moderate(value) && std::abs(value) <= 16; }

bool has_moderate_attrs(const Problem& problem) {
  for (int32_t i = 0; const tops_attr_info* attr = tops_op_attr(client::find_op(problem.op), i); ++i) {
    if (attr->type == TOPS_ATTR_FLOAT && !is_moderate(problem.real(attr->name, 0))) return false;
  }
  return true;
}

bool all_elements(const Problem& problem, bool (*test)(Real)) {
  return std::ranges::all_of(problem.inputs,
                             [&](const Array& x) { return std::ranges::all_of(x.values, test); });
}

// Of attention's q, k and v, but for what lies past a sample's length.
bool has_moderate_heads(const Problem& problem) {
  const Reals& lengths = problem.input(4).values;
  for (const size_t slot : {0, 1, 2}) {
    const Array& x = problem.inputs[slot];
    for (int64_t i = 0; i < std::ssize(x.values); ++i) {
      if (is_moderate(x.values[i])) continue;
      const Shape place = unravel(x.shape, i);
      if (slot == 0 || lengths.empty() || x.shape[0] < std::ssize(lengths) ||
          place[place.size() - 2] < lengths[place[0] % lengths.size()])
        return false;
    }
  }
  return true;
}

// The ranges that the ops' schemas state.
bool has_stated_power(const Problem& problem) {
  const double ord = std::abs(problem.real("ord", 2));
  const double p = problem.string("metric", "") == "minkowski" ? problem.real("p", 2) : 2;
  return (ord == 0 || std::isinf(ord) || (ord >= 0.5 && ord <= 8)) &&
         (std::isinf(p) || (p >= 0.25 && p <= 16));
}

}  // namespace

bool has_bounds(const Problem& problem, tops_pass pass) {
  const auto is_among = [&](Names names) {
    return std::ranges::count(names, problem.op) +
               std::ranges::count(names, tops_op_describe(client::find_op(problem.op))->family) >
           0;
  };
  if (pass == TOPS_BACKWARD && problem.gradients == Gradients::None) return false;
  if (is_among({"attention", "loss", "optimiser"}) && !has_moderate_attrs(problem)) return false;
  if (is_among({"loss", "optimiser"}) && !all_elements(problem, is_moderate)) return false;
  // Its order decides what overflows, and which infinities meet.
  if (is_among({"einsum"}) && !all_elements(problem, [](Real x) { return is_moderate(x * x * x * x); }))
    return false;
  if (is_among({"fourier"}) && !(has_moderate_attrs(problem) && all_elements(problem, is_moderate)))
    return false;
  if (is_among({"sequence"}) && !(has_moderate_attrs(problem) && all_elements(problem, is_ordinary)))
    return false;
  if (is_among({"linalg"}) && pass == TOPS_BACKWARD && !all_elements(problem, is_moderate)) return false;
  // v and max_v are means of squares.
  const auto has_negative = [&](size_t slot) {
    return std::ranges::any_of(problem.input(slot).values, [](Real x) { return x < 0; });
  };
  if (problem.integer("amsgrad", 0) != 0 && (has_negative(4) || has_negative(6))) return false;
  if (is_among({"attention"}) && !has_moderate_heads(problem)) return false;
  if (problem.string("metric", "") == "jaccard" && !all_elements(problem, [](Real x) { return !(x < 0); }))
    return false;
  // Sums of complex products can turn an overflow into a NaN.
  const bool multiplies = pass == TOPS_BACKWARD || is_among({"matmul", "prod", "cumulative_prod", "pow"});
  if (has_complex(problem) && multiplies && !all_elements(problem, is_moderate)) return false;
  // A metric has no slope at an infinity or a NaN.
  if (is_among({"distance"}) && pass == TOPS_BACKWARD &&
      !all_elements(problem, [](Real x) { return std::isfinite(x); }))
    return false;
  // This puts elements on a threshold, where a rounding decides.
  if (is_among({"isclose"}) && problem.real("rtol", 0) == 1) return false;
  return has_stated_power(problem);
}

}  // namespace tops::conformance
