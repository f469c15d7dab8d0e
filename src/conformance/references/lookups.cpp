// searchsorted, isin and unique, by comparing everything with everything or by a comparison sort.
#include <map>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"
#include "conformance/references/ordering.h"

namespace tops::conformance {
namespace {

Values any_values(Random& random) { return random.below(3) == 0 ? Values::Grid : Values::Special; }

// ---- searchsorted

Reals searched_elements(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Array& sorter = problem.input(2);
  Reals elements = x.values;
  const auto length = static_cast<Real>(x.shape.back());
  for (int64_t i = 0; i < std::ssize(sorter.values); ++i) {
    const Real index = sorter.values[i];
    if (index < -length || index >= length) throw Refusal{"an index of the sorter is out of range"};
    elements[i] = x.values[i - i % x.shape.back() + static_cast<int64_t>(index < 0 ? index + length : index)];
  }
  return elements;
}

Exacts searchsorted(const Problem& problem) {
  const Array& x = problem.inputs[0];
  if (x.shape.empty()) throw Refusal{"x has no axis"};
  const int64_t length = x.shape.back();
  Shape lines = x.shape;
  lines.back() = 1;
  if (lines.size() == 1) lines.clear();
  Exact out{TOPS_INT64, broadcast(lines, problem.inputs[1].shape)};
  if (count(out.shape) == 0) return {out};
  const Reals elements = searched_elements(problem);
  const Reals values = compared_values(problem.inputs[1], x);
  const Indices line_of = broadcast_indices(lines, out.shape);
  const Indices value_of = broadcast_indices(problem.inputs[1].shape, out.shape);
  const bool is_right = problem.string("side", "left") == "right";
  bool is_sorted = true;
  for (size_t n = 0; n < line_of.size(); ++n) {
    const auto line = std::span(elements).subspan(line_of[n] * length, length);
    const Real value = values[value_of[n]];
    is_sorted = is_sorted && std::ranges::is_sorted(line, sorts_before);
    out.values.push_back(static_cast<Real>(std::ranges::count_if(line, [=](Real element) {
      return is_right ? !sorts_before(value, element) : sorts_before(element, value);
    })));
  }
  if (is_sorted) return {out};
  out.find_fault = [length](const Array& result) {
    const auto is_position = [=](Bits bits) { return bits <= static_cast<Bits>(length); };
    return std::ranges::all_of(result.bits, is_position) ? "" : "has an element that is no position";
  };
  return {out};
}

struct Pairing {
  Shape first;
  Shape second;
};

void add_search_problems(Plan& plan) {
  const auto make = [](tops_dtype type, tops_dtype other, const Pairing& shapes) {
    return [=](Random& random) {
      const Values values = any_values(random);
      const Array x = random.array(type, shapes.first, values);
      Problem problem = {.attrs = {string_attr("side", random.below(2) == 0 ? "left" : "right")},
                         .inputs = {sorted_lines(x), random.array(other, shapes.second, values)},
                         .all_layouts = count(shapes.first) + count(shapes.second) < 100};
      if (random.below(4) != 0) return problem;
      const Indices order = order_of_lines(x, false);
      problem.inputs[0] = x;
      problem.inputs.push_back(from_values(TOPS_INT32, x.shape, Reals(order.begin(), order.end())));
      return problem;
    };
  };
  const std::vector<Pairing> pairings = {{{0}, {3}},        {{1}, {}},           {{67}, {5, 61}}, {{8}, {0}},
                                         {{9, 5}, {9, 37}}, {{3, 1, 4}, {2, 3}}, {{2, 16}, {7}}};
  for (const tops_dtype type : kAllTypes) {
    for (const Pairing& shapes : pairings) plan.add(make(type, type, shapes));
    for (const tops_dtype other : kAllTypes) {
      plan.add(make(type, other, {{40}, {90}}), 2);
      plan.add(make(type, other, {{90}, {40}}), 2);
    }
    plan.add([type](Random& random) {
      return Problem{
          .inputs = {sorted_lines(random.array(type, {30}, Values::Grid)), scalar(TOPS_FLOAT64, 0.1L)}};
    });
  }
  plan.always(make(TOPS_FLOAT32, TOPS_FLOAT32, {{3, 21}, {3, 100}}));
  plan.always(make(TOPS_INT64, TOPS_FLOAT32, {{50}, {60}}));
  plan.add_big(make(TOPS_FLOAT32, TOPS_FLOAT32, {{7, 33}, {7, 5003}}));
}

// ---- isin

Exacts isin(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Reals tests = compared_values(problem.inputs[1], x);
  Exact out{TOPS_BOOL, x.shape};
  for (const Real element : compared_values(x, problem.inputs[1])) {
    const bool is_found = std::ranges::find(tests, element) != tests.end();
    out.values.push_back(is_found != (problem.integer("invert", 0) != 0) ? 1 : 0);
  }
  return {out};
}

void add_isin_problems(Plan& plan) {
  const auto make = [](tops_dtype type, tops_dtype other, const Pairing& shapes) {
    return [=](Random& random) {
      const Values values = random.below(3) == 0 ? Values::Ordinary : any_values(random);
      return Problem{
          .attrs = {bool_attr("invert", random.below(3) == 0)},
          .inputs = {random.array(type, shapes.first, values), random.array(other, shapes.second, values)},
          .all_layouts = count(shapes.first) < 100};
    };
  };
  const std::vector<Pairing> pairings = {{{0}, {3}},   {{5}, {0}},     {{}, {4}},
                                         {{7, 9}, {}}, {{67}, {2, 5}}, {{1100}, {3, 30}}};
  for (const tops_dtype type : kAllTypes) {
    for (const Pairing& shapes : pairings) plan.add(make(type, type, shapes));
    for (const tops_dtype other : kAllTypes) plan.add(make(type, other, {{90}, {40}}), 2);
    plan.add([type](Random& random) {
      return Problem{.inputs = {random.array(type, {30}, Values::Grid), scalar(TOPS_INT64, -1)}};
    });
  }
  plan.always(make(TOPS_FLOAT32, TOPS_FLOAT32, {{3, 100}, {50}}));
  plan.always(make(TOPS_INT64, TOPS_FLOAT32, {{50}, {60}}));
  plan.add_big(make(TOPS_INT32, TOPS_INT32, {{7, 5003}, {100}}));
}

// ---- unique

// The elements or slices that are one value.
struct Group {
  std::span<const Real> value;
  Indices members{};
};

std::vector<Group> groups_of(const Problem& problem, const Slices& slices) {
  const auto is_before = [](std::span<const Real> a, std::span<const Real> b) {
    return std::ranges::lexicographical_compare(a, b, sorts_before);
  };
  const bool is_consecutive = problem.integer("consecutive", 0) != 0;
  std::vector<Group> groups;
  std::map<std::span<const Real>, size_t, decltype(is_before)> known;
  for (int64_t n = 0; n < slices.number; ++n) {
    const std::span<const Real> own = slices[n];
    if (is_consecutive && n > 0 && (is_before(own, slices[n - 1]) || is_before(slices[n - 1], own)))
      known.clear();
    const bool is_alone = problem.integer("equal_nan", 0) == 0 &&
                          std::ranges::any_of(own, [](Real x) { return std::isnan(x); });
    const size_t number = is_alone ? groups.size() : known.emplace(own, groups.size()).first->second;
    if (number == groups.size()) groups.push_back({own});
    groups[number].members.push_back(n);
  }
  if (!is_consecutive && problem.integer("sorted", 1) != 0)
    std::stable_sort(groups.begin(), groups.end(),
                     [&](auto& a, auto& b) { return is_before(a.value, b.value); });
  return groups;
}

Exacts unique(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const bool has_axis = problem.attr("axis") != nullptr;
  const size_t axis = has_axis ? axis_of(problem) : 0;
  const Slices slices(x, x.shape, has_axis ? ~bit(axis) : 0);
  const std::vector<Group> groups = groups_of(problem, slices);
  const Shape each_value = {std::ssize(groups)};
  Exact first{TOPS_INT64, each_value};
  Exact inverse{TOPS_INT64, has_axis ? Shape{slices.number} : x.shape, Reals(slices.number)};
  Exact counts{TOPS_INT64, each_value};
  for (size_t number = 0; number < groups.size(); ++number) {
    first.values.push_back(static_cast<Real>(groups[number].members[0]));
    counts.values.push_back(static_cast<Real>(groups[number].members.size()));
    for (const int64_t member : groups[number].members) inverse.values[member] = static_cast<Real>(number);
  }
  Shape shape = has_axis ? x.shape : each_value;
  shape[axis] = each_value[0];
  const Moves moves = moves_of(x.dtype, shape, [&](Shape at) {
    at[axis] = groups[at[axis]].members[0];
    return Source{0, has_axis ? index_at(x.shape, at) : at[0]};
  });
  return {moved(problem, moves), first, inverse, counts};
}

void add_unique_problems(Plan& plan) {
  const auto make = [](tops_dtype type, const Line& line, bool has_axis) {
    return [=](Random& random) {
      Problem problem = {.inputs = {random.array(type, line.shape, any_values(random))},
                         .all_layouts = count(line.shape) < 100};
      if (has_axis) problem.attrs.push_back(int_attr("axis", line.axis));
      for (const char* flag : {"consecutive", "equal_nan"})
        problem.attrs.push_back(bool_attr(flag, random.below(3) == 0));
      problem.attrs.push_back(bool_attr("sorted", random.below(3) != 0));
      // Wide slices would seldom be equal by chance.
      Array& x = problem.inputs[0];
      Indices picks(x.values.size());
      for (int64_t& pick : picks)
        pick = random.below(std::min<int64_t>(std::ssize(picks), 3)) / (random.below(8) + 1);
      if (has_axis && random.below(2) == 0) x = take(x, x.shape, picks);
      return problem;
    };
  };
  for (const tops_dtype type : kAllTypes) {
    for (const Line& line : small_lines()) plan.add(make(type, line, false), 2);
    for (const Line& line : small_lines()) plan.add(make(type, line, true), 2);
    plan.add(make(type, {{67, 3}, 0}, true));
  }
  plan.always(make(TOPS_FLOAT32, {{}, 0}, false));
  plan.always(make(TOPS_FLOAT32, {{40, 5}, 0}, true));
  for (const tops_dtype type : {TOPS_FLOAT32, TOPS_INT64}) plan.add_big(make(type, {{3, 23011}, 0}, false));
}

}  // namespace

void add_lookups(References& references) {
  add_reference(references, "searchsorted", add_search_problems, searchsorted);
  add_reference(references, "isin", add_isin_problems, isin);
  add_reference(references, "unique", add_unique_problems, unique);
}

}  // namespace tops::conformance
