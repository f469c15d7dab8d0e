// Ops that read or write by index.
#include <algorithm>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"

namespace tops::conformance {
namespace {

enum Slot : size_t { kX, kIndices, kValues };

int64_t source_index(const Problem& problem, size_t axis, const Shape& coordinates) {
  const Array& indices = problem.inputs[kIndices];
  const Real index = indices.values[index_at(indices.shape, coordinates)];
  const auto extent = static_cast<Real>(problem.inputs[kX].shape[axis]);
  if (index < -extent || index >= extent) throw Refusal{"an index is out of range"};
  return static_cast<int64_t>(index < 0 ? index + extent : index);
}

void check_indices(const Problem& problem, size_t axis) {
  const Array& indices = problem.inputs[kIndices];
  if (!is_integer(indices.dtype)) throw Refusal{"the indices are no integers"};
  if (problem.inputs[kX].shape[axis] == 0 && !indices.values.empty())
    throw Refusal{"there is nothing to index"};
}

Moves take_slices(const Problem& problem) {
  const Array& x = problem.inputs[kX];
  const Shape& own = problem.inputs[kIndices].shape;
  const auto axis = static_cast<int64_t>(axis_of(problem));
  check_indices(problem, axis);
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), own.begin(), own.end());
  if (shape.size() > 16) throw Refusal{"the result has too many axes"};
  return moves_of(x.dtype, shape, [&](Shape at) {
    const auto first = at.begin() + axis;
    const int64_t index = source_index(problem, axis, Shape(first, first + std::ssize(own)));
    at.insert(at.erase(first, first + std::ssize(own)), index);
    return Source{kX, index_at(x.shape, at)};
  });
}

Moves take_along(const Problem& problem) {
  const Array& x = problem.inputs[kX];
  const size_t axis = axis_of(problem, -1);
  check_indices(problem, axis);
  Shape others = x.shape;
  others[axis] = 1;
  return moves_of(x.dtype, broadcast(others, problem.inputs[kIndices].shape), [&](Shape at) {
    at[axis] = source_index(problem, axis, at);
    return Source{kX, index_at(x.shape, at)};
  });
}

// Calls visit(index in x, index in the values), in order.
template <class Visit> void for_each_update(const Problem& problem, Visit visit) {
  const Moves targets = take_along(problem);
  const Indices values = broadcast_indices(problem.inputs[kValues].shape, targets.shape);
  for (size_t n = 0; n < values.size(); ++n) visit(targets.sources[n].index, values[n]);
}

Moves unmoved(const Array& x) {
  Moves moves = moves_of(x.dtype, x.shape, [&](const Shape& at) {
    return Source{kX, index_at(x.shape, at)};
  });
  moves.sums = true;
  return moves;
}

Moves scatter(const Problem& problem) {
  Moves moves = unmoved(problem.inputs[kX]);
  for_each_update(problem, [&](int64_t target, int64_t value) { moves.sources[target] = {kValues, value}; });
  return moves;
}

Exacts scatter_add(const Problem& problem) {
  const Array& x = problem.inputs[kX];
  if (x.dtype == TOPS_BOOL) throw Refusal{"x is bool"};
  std::vector<Sum> sums(x.values.size());
  for (size_t n = 0; n < sums.size(); ++n) sums[n].add(x.values[n]);
  std::vector<Bits> wrapped = x.bits;
  for_each_update(problem, [&](int64_t target, int64_t value) {
    const Real given = problem.inputs[kValues].values[value];
    const Real term = is_float(x.dtype) ? round_to(compute_type(x.dtype), given) : given;
    sums[target].add(term);
    wrapped[target] += encode(x.dtype, term);
  });
  if (is_float(x.dtype)) return {totals(x.dtype, x.shape, sums)};
  return {{x.dtype, x.shape, from_bits(x.dtype, x.shape, wrapped).values}};
}

Exacts scatter_add_gradients(const Problem& problem, const Array& grad) {
  const Array& values = problem.inputs[kValues];
  std::vector<Sum> sums(values.values.size());
  for_each_update(problem, [&](int64_t target, int64_t value) { sums[value].add(grad.values[target]); });
  Exacts gradients = {
      {problem.inputs[kX].dtype, grad.shape, grad.values}, {}, totals(values.dtype, values.shape, sums)};
  gradients[kValues].summed = true;
  return gradients;
}

// ---- Problems

// Mostly inside the axis. Now and then one is just outside it, or as far as its type goes.
Array indices_for(const Shape& shape, int64_t extent, bool out_of_range, Random& random) {
  constexpr std::array kTypes = {TOPS_INT64, TOPS_INT64,  TOPS_INT64, TOPS_INT32,
                                 TOPS_INT8,  TOPS_UINT16, TOPS_UINT64};
  const tops_dtype type = extent > 100 ? TOPS_INT64 : random.pick(kTypes);
  Reals values(count(shape));
  for (Real& value : values)
    value = static_cast<Real>(random.below(extent) - (is_signed(type) ? random.below(2) * extent : 0));
  if (out_of_range && !values.empty()) {
    const std::array<Real, 3> misses = {static_cast<Real>(extent),
                                        is_signed(type) ? -extent - 1.0L : highest(type), highest(type)};
    values[random.below(std::ssize(values))] = random.pick(misses);
  }
  return from_values(type, shape, values);
}

enum class Kind { Take, TakeAlong, Scatter, ScatterAdd };

Problem indexing_problem(Kind kind, tops_dtype type, const Line& line, bool misses, Random& random) {
  const bool is_large = count(line.shape) > 2000;
  const Values values = is_float(type) && (kind == Kind::ScatterAdd || count(line.shape) < 20)
                            ? Values::Ordinary
                            : Values::Special;
  Problem problem = {.attrs = {int_attr("axis", line.axis)},
                     .inputs = {random.array(type, line.shape, values)}};
  problem.all_layouts = !is_large;
  const size_t axis = (line.axis + std::ssize(line.shape)) % std::ssize(line.shape);
  Shape shape = line.shape;
  shape[axis] = random.pick(std::array<int64_t, 4>{1, 5, is_large ? shape[axis] : 40, 2 * shape[axis]});
  Shape own = shape;
  if (kind == Kind::Take)
    own = random.pick(std::vector<Shape>{{}, {shape[axis]}, {shape[axis]}, {2, 3}, {0}});
  for (size_t n = 0; kind != Kind::Take && n < shape.size(); ++n) {
    if (n == axis || random.below(2) == 0) continue;
    own[n] = kind == Kind::TakeAlong && own[n] == 1 && n < 2 ? 2 : 1;
  }
  problem.inputs.push_back(indices_for(own, line.shape[axis], misses, random));
  if (kind == Kind::Scatter || kind == Kind::ScatterAdd) {
    const int64_t form = random.below(6);
    problem.inputs.push_back(form == 0 ? (is_float(type) ? scalar(TOPS_FLOAT64, 0.1L) : scalar(TOPS_INT64, 1))
                                       : random.array(type, form == 1 ? own : shape, values));
  }
  return problem;
}

template <Kind Which> void add_problems(Plan& plan) {
  for (const tops_dtype type : kAllTypes) {
    for (const Line& line : small_lines())
      plan.add([&](Random& random) { return indexing_problem(Which, type, line, false, random); });
  }
  for (const Line& line : big_lines())
    plan.add_big([&](Random& random) { return indexing_problem(Which, TOPS_FLOAT32, line, false, random); });
  for (int again = 0; again < 6; ++again) {
    // The output is given, so that the runner watches it and what lies around it.
    plan.always([&](Random& random) {
      Problem problem = indexing_problem(Which, TOPS_FLOAT32, {{5, 7}, again % 2}, true, random);
      Problem harmless = problem;
      Array& indices = harmless.inputs[kIndices];
      indices.values.assign(indices.values.size(), 0);
      problem.output = {TOPS_FLOAT32, Which == Kind::Take        ? take_slices(harmless).shape
                                      : Which == Kind::TakeAlong ? take_along(harmless).shape
                                                                 : Shape{5, 7}};
      return problem;
    });
  }
  if (Which == Kind::Take) {
    plan.always([&](Random& random) {
      return Problem{
          .attrs = {int_attr("axis", 1)},
          .inputs = {random.array(TOPS_FLOAT32, {5, 7}, Values::Ordinary), scalar(TOPS_INT64, -2)}};
    });
  }
  if (Which == Kind::TakeAlong) {
    plan.always([&](Random& random) {
      return Problem{.attrs = {int_attr("axis", 1)},
                     .inputs = {random.array(TOPS_FLOAT32, {1, 5, 2, 1, 3}, Values::Ordinary),
                                indices_for({3, 4, 1, 2, 3}, 5, false, random)},
                     .all_layouts = true};
    });
  }
  // Far fewer indices than elements along the axis, and some of them twice.
  plan.always([&](Random& random) {
    Array indices = indices_for({2, 40}, 900, false, random);
    std::copy_n(indices.values.begin(), 15, indices.values.begin() + 20);
    Arrays inputs = {random.array(TOPS_FLOAT32, {2, 900}, Values::Ordinary),
                     from_values(indices.dtype, indices.shape, indices.values)};
    if (Which == Kind::Scatter || Which == Kind::ScatterAdd)
      inputs.push_back(random.array(TOPS_FLOAT32, indices.shape, Values::Ordinary));
    return Problem{.attrs = {int_attr("axis", 1)}, .inputs = std::move(inputs)};
  });
  plan.always([&](Random& random) {
    return with_differences(indexing_problem(Which, TOPS_FLOAT64, {{3, 4}, 0}, false, random));
  });
}

}  // namespace

void add_indexing(References& references) {
  add_moves(references, "take", add_problems<Kind::Take>, take_slices);
  add_moves(references, "take_along_axis", add_problems<Kind::TakeAlong>, take_along);
  add_moves(references, "scatter", add_problems<Kind::Scatter>, scatter);
  add_reference(references, "scatter_add", add_problems<Kind::ScatterAdd>, scatter_add,
                scatter_add_gradients);
}

}  // namespace tops::conformance
