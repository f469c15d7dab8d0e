// repeat, repeat_interleave, roll and one_hot.
#include <algorithm>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"

namespace tops::conformance {
namespace {

Moves repeat(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Array& repeats = problem.inputs[1];
  if (repeats.is_scalar && std::string_view(problem.op) == "repeat" && x.shape.size() == 16)
    throw Refusal{"no axis is left for the copies"};
  const bool has_axis = problem.attr("axis") != nullptr;
  const size_t axis = has_axis ? axis_of(problem) : 0;
  const Shape own = has_axis ? x.shape : Shape{count(x.shape)};
  Shape shape = own;
  Indices ends;
  shape[axis] = 0;
  for (const int64_t n : broadcast_indices(repeats.shape, {own[axis]})) {
    if (repeats.values[n] < 0) throw Refusal{"a count is negative"};
    ends.push_back(shape[axis] += static_cast<int64_t>(repeats.values[n]));
  }
  Moves moves = moves_of(x.dtype, shape, [&](Shape at) {
    at[axis] = std::ranges::upper_bound(ends, at[axis]) - ends.begin();
    return Source{0, index_at(own, at)};
  });
  moves.sums = std::string_view(problem.op) == "repeat";
  return moves;
}

Moves roll(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Attr* given = problem.attr("axes");
  const Shape own = given != nullptr ? x.shape : Shape{count(x.shape)};
  const Shape axes = given != nullptr ? given->list : Shape{0};
  Shape distances(own.size());
  for (size_t n = 0; n < axes.size() && !x.values.empty(); ++n) {
    const int64_t axis = axes[n] < 0 ? axes[n] + std::ssize(own) : axes[n];
    distances[axis] += own[axis] - problem.entry("shift", n, 0) % own[axis];
  }
  Moves moves = moves_of(x.dtype, own, [&](Shape at) {
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = (at[axis] + distances[axis]) % own[axis];
    return Source{0, index_at(own, at)};
  });
  moves.shape = x.shape;
  return moves;
}

Exacts one_hot(const Problem& problem) {
  const Array& indices = problem.inputs[0];
  const int64_t classes = problem.integer("classes", 0);
  const int64_t given = problem.integer("axis", -1);
  const int64_t axis = given < 0 ? given + std::ssize(indices.shape) + 1 : given;
  const bool is_real = is_float(problem.input(1).dtype) || is_float(problem.input(2).dtype);
  Exact out{problem.dtype(is_real ? TOPS_FLOAT32 : TOPS_INT64), indices.shape};
  out.shape.insert(out.shape.begin() + axis, classes);
  const auto value_in = [&](size_t slot, Real otherwise) {
    return round_to(out.dtype, problem.input(slot) ? problem.input(slot).values[0] : otherwise);
  };
  for (int64_t n = 0; n < count(out.shape); ++n) {
    Shape at = unravel(out.shape, n);
    const auto own = static_cast<Real>(at[axis]);
    at.erase(at.begin() + axis);
    const Real index = indices.values[index_at(indices.shape, at)];
    if ((index < -classes || index >= classes) && problem.integer("ignore_out_of_range", 0) == 0)
      throw Refusal{"an index is out of range"};
    out.values.push_back(index == own || index == own - classes ? value_in(1, 1) : value_in(2, 0));
  }
  return {out};
}

// ---- Problems

using Maker = Problem (*)(tops_dtype, const Line&, Random&);

template <Maker Make> void add_problems(Plan& plan) {
  for (const tops_dtype type : kAllTypes) {
    for (const Line& line : small_lines()) {
      if (line.axis < std::ssize(line.shape))
        plan.add([&](Random& random) { return Make(type, line, random); }, 2);
    }
  }
  plan.always([](Random& random) { return with_differences(Make(TOPS_FLOAT64, {{3, 4}, 0}, random)); });
  plan.always([](Random& random) { return Make(TOPS_FLOAT32, {{5, 3, 7}, 1}, random); });
  plan.add_big([](Random& random) { return Make(TOPS_FLOAT32, {{131, 211}, 1}, random); });
}

Problem moving(tops_dtype type, const Line& line, Random& random) {
  const Values values = count(line.shape) < 20 ? Values::Ordinary : Values::Special;
  return {.inputs = {random.array(type, line.shape, values)}, .all_layouts = count(line.shape) < 200};
}

template <bool Interleaves> Problem repeat_problem(tops_dtype type, const Line& line, Random& random) {
  Problem problem = moving(type, line, random);
  if (random.below(3) != 0) problem.attrs.push_back(int_attr("axis", line.axis));
  const int64_t extent = problem.attrs.empty() ? count(line.shape) : line.shape[axis_of(problem)];
  const int64_t most = random.pick(std::array<int64_t, 4>{0, 2, 3, count(line.shape) < 400 ? 11 : 1});
  if (!Interleaves || random.below(8) == 0) {
    problem.inputs.push_back(scalar(TOPS_INT64, static_cast<Real>(most)));
  } else {
    problem.inputs.push_back(random.between(random.pick(std::array{TOPS_INT64, TOPS_INT64, TOPS_UINT8}),
                                            {random.below(8) == 0 ? 1 : extent}, 0, most + 0.9L));
  }
  return problem;
}

void add_interleaving_problems(Plan& plan) {
  add_problems<repeat_problem<true>>(plan);
  plan.always([](Random& random) {
    return Problem{.inputs = {random.array(TOPS_FLOAT32, {3}, Values::Ordinary),
                              from_values(TOPS_INT64, {3}, {2, -1, 2})}};
  });
}

Problem roll_problem(tops_dtype type, const Line& line, Random& random) {
  Problem problem = moving(type, line, random);
  const int64_t rank = std::ssize(line.shape);
  Shape axes(random.below(2 * rank + 1));
  for (int64_t& axis : axes) axis = random.below(2 * rank) - rank;
  const bool has_axes = random.below(4) != 0;
  Shape shifts(has_axes && random.below(3) != 0 ? axes.size() : 1);
  for (int64_t& shift : shifts) shift = random.below(10) == 0 ? INT64_MIN : random.below(101) - 50;
  problem.attrs.push_back(list_attr("shift", shifts));
  if (has_axes) problem.attrs.push_back(list_attr("axes", axes));
  return problem;
}

Problem one_hot_problem(tops_dtype type, const Line& line, Random& random) {
  const Shape shape = line.shape.size() < 16 ? line.shape : Shape{};
  const int64_t classes = random.pick(std::array<int64_t, 3>{1, 3, count(shape) < 400 ? 10 : 2});
  const bool ignores = random.below(2) == 0;
  const auto end = static_cast<Real>(classes + (ignores ? 2 : 0));
  Problem problem = {.attrs = {int_attr("classes", classes), int_attr("axis", shape.empty() ? 0 : line.axis),
                               dtype_attr("dtype", type), bool_attr("ignore_out_of_range", ignores)},
                     .inputs = {random.between(random.pick(std::array{TOPS_INT64, TOPS_INT8, TOPS_UINT64}),
                                               shape, -end, end - 0.6L)},
                     .all_layouts = count(shape) < 50};
  if (random.below(2) == 0) {
    problem.inputs.push_back(scalar(TOPS_FLOAT64, is_float(type) ? 0.9L : 0));
    problem.inputs.push_back(scalar(TOPS_INT64, 1));
  }
  return problem;
}

void add_one_hot_problems(Plan& plan) {
  add_problems<one_hot_problem>(plan);
  for (const Real index : {3, -4}) {
    // The output is given, so that the runner watches it.
    plan.always([=](Random&) {
      return Problem{.attrs = {int_attr("classes", 3)},
                     .inputs = {from_values(TOPS_INT64, {2}, {1, index})},
                     .output = {TOPS_INT64, {2, 3}}};
    });
  }
}

}  // namespace

void add_repeats(References& references) {
  add_moves(references, "repeat", add_problems<repeat_problem<false>>, repeat);
  add_moves(references, "repeat_interleave", add_interleaving_problems, repeat);
  add_moves(references, "roll", add_problems<roll_problem>, roll);
  add_reference(references, "one_hot", add_one_hot_problems, one_hot);
}

}  // namespace tops::conformance
