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

// ---- scatter_reduce

// The terms that make an element of the result.
struct Terms {
  Real product(int64_t skipped = -1) const {
    Real result = 1;
    for (int64_t n = 0; n < std::ssize(values); ++n) result *= n == skipped ? 1 : values[n];
    return result;
  }

  Real extreme(bool is_greatest) const {
    Real best = values[0];
    for (const Real x : values) {
      const bool is_above = x > best || (x == best && std::signbit(best));
      const bool is_below = x < best || (x == best && std::signbit(x));
      if (std::isnan(x) || (is_greatest ? is_above : is_below)) best = x;
    }
    return best;
  }

  Real size() const { return static_cast<Real>(values.size()); }

  std::vector<Source> sources;
  Reals values;
};

std::vector<Terms> terms_of(const Problem& problem) {
  const Array& x = problem.inputs[kX];
  const std::string_view reduce = problem.string("reduce", "");
  const bool is_extreme = reduce == "max" || reduce == "min";
  if (x.dtype == TOPS_BOOL && !is_extreme) throw Refusal{"x is bool"};
  std::vector<Terms> all(x.values.size());
  for_each_update(problem, [&](int64_t target, int64_t value) {
    const Real given = problem.inputs[kValues].values[value];
    all[target].sources.push_back({kValues, value});
    all[target].values.push_back(
        round_to(is_float(x.dtype) && !is_extreme ? compute_type(x.dtype) : x.dtype, given));
  });
  for (int64_t n = 0; n < std::ssize(all); ++n) {
    if (!all[n].values.empty() && problem.integer("include_self", 1) == 0) continue;
    all[n].sources.push_back({kX, n});
    all[n].values.push_back(x.values[n]);
  }
  return all;
}

// Of integers, which wrap.
Real wrapped_reduction(std::string_view reduce, tops_dtype dtype, const Terms& terms) {
  Bits total = reduce == "prod" ? 1 : 0;
  for (const Real x : terms.values)
    total = reduce == "prod" ? total * twos_complement(x) : total + twos_complement(x);
  if (reduce != "mean") return decode(dtype, total);
  const Real sum = decode(is_signed(dtype) ? TOPS_INT64 : TOPS_UINT64, total);
  const Real rest = std::fmod(sum, terms.size());
  return (sum - rest) / terms.size() - (rest < 0 ? 1 : 0);
}

Exacts scatter_reduce(const Problem& problem) {
  const Array& x = problem.inputs[kX];
  const std::string_view reduce = problem.string("reduce", "");
  Exact out{x.dtype, x.shape};
  out.signed_zeros = out.no_tolerance = reduce == "max" || reduce == "min";
  for (const Terms& terms : terms_of(problem)) {
    if (out.no_tolerance) {
      out.values.push_back(terms.extreme(reduce == "max"));
    } else if (!is_float(x.dtype)) {
      out.values.push_back(wrapped_reduction(reduce, x.dtype, terms));
    } else if (reduce == "prod") {
      out.values.push_back(terms.product());
      out.scales.push_back(std::abs(terms.product()) * terms.size());
    } else {
      Sum sum;
      for (const Real term : terms.values) sum.add(reduce == "mean" ? term / terms.size() : term);
      out.values.push_back(sum.value());
      out.scales.push_back(sum.magnitude());
    }
  }
  return {out};
}

// Whether the gradients of a product have a bound: docs/limits.md says when.
bool has_moderate_product(const Terms& terms, tops_dtype dtype) {
  Real product = 1;
  for (const Real x : terms.values) product *= x == 0 ? 1 : std::abs(x);
  const Real limit = highest(compute_type(dtype)) / 4;
  return std::ranges::all_of(terms.values, [=](Real x) {
    const Real others = x == 0 ? product : product / std::abs(x);
    return std::max(product, others) < limit && std::min(product, others) > 1 / limit;
  });
}

Exacts scatter_reduce_gradients(const Problem& problem, const Array& grad) {
  const std::string_view reduce = problem.string("reduce", "");
  const std::vector<Terms> all = terms_of(problem);
  GradientSums sums(problem);
  for (size_t n = 0; n < all.size(); ++n) {
    const Terms& terms = all[n];
    const Real g = grad.values[n];
    const Real best = terms.extreme(reduce == "max");
    const auto is_tie = [=](Real x) { return x == best || (std::isnan(x) && std::isnan(best)); };
    const auto ties = static_cast<Real>(std::ranges::count_if(terms.values, is_tie));
    const bool has_bound = reduce != "prod" || has_moderate_product(terms, problem.inputs[kX].dtype);
    for (int64_t k = 0; k < std::ssize(terms.values); ++k) {
      Sum& sum = sums[terms.sources[k].slot][terms.sources[k].index];
      if (!has_bound) {
        sum.add(0, kInf);
      } else if (reduce == "prod") {
        sum.add(g * terms.product(k), std::abs(g * terms.product(k)) * terms.size());
      } else if (reduce == "sum" || reduce == "mean") {
        sum.add(reduce == "sum" ? g : g / terms.size());
      } else if (is_tie(terms.values[k])) {
        sum.add(g / ties);
      }
    }
  }
  return sums.totals(bit(kValues));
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

Problem reducing_problem(const char* reduce, tops_dtype type, const Line& line, bool misses, Random& random) {
  const bool is_extreme = reduce == std::string_view("max") || reduce == std::string_view("min");
  Problem problem =
      indexing_problem(is_extreme ? Kind::Scatter : Kind::ScatterAdd, type, line, misses, random);
  problem.attrs.push_back(string_attr("reduce", reduce));
  problem.attrs.push_back(bool_attr("include_self", random.below(2) == 0));
  problem.all_layouts = count(line.shape) < 100;
  const bool has_ties = type != TOPS_FLOAT64 && random.below(3) == 0;
  for (const size_t slot : {kX, kValues}) {
    Array& input = problem.inputs[slot];
    if (has_ties && !input.is_scalar) input = random.array(type, input.shape, Values::Grid);
  }
  return problem;
}

void add_reducing_problems(Plan& plan) {
  for (const char* reduce : {"sum", "prod", "mean", "max", "min"}) {
    const auto make = [reduce](tops_dtype type, const Line& line, bool misses = false) {
      return [=](Random& random) { return reducing_problem(reduce, type, line, misses, random); };
    };
    for (const tops_dtype type : kAllTypes) {
      for (const Line& line : small_lines()) plan.add(make(type, line), is_float(type) ? 3 : 6);
    }
    plan.add_big(make(TOPS_FLOAT32, {{131, 201}, 0}));
    plan.always([&](Random& random) {
      Problem problem = make(TOPS_FLOAT32, {{5, 7}, 1}, true)(random);
      problem.output = {TOPS_FLOAT32, {5, 7}};
      return problem;
    });
    plan.add([&](Random& random) { return with_differences(make(TOPS_FLOAT64, {{3, 4}, 0})(random)); });
  }
  // Steps that leave the range, towards results that do not.
  for (const char* reduce : {"prod", "mean"}) {
    plan.always([reduce](Random&) {
      return Problem{
          .attrs = {string_attr("reduce", reduce)},
          .inputs = {from_values(TOPS_FLOAT32, {3}, {3e38L, 1e-30L, 3}),
                     from_values(TOPS_INT64, {7}, {0, 0, 0, 1, 1, 1, 2}),
                     from_values(TOPS_FLOAT32, {7}, {2e38L, 1e-30L, 1e-20L, 1e-30L, 1e30L, 1e25L, 7})}};
    });
  }
}

}  // namespace

void add_indexing(References& references) {
  add_moves(references, "take", add_problems<Kind::Take>, take_slices);
  add_moves(references, "take_along_axis", add_problems<Kind::TakeAlong>, take_along);
  add_moves(references, "scatter", add_problems<Kind::Scatter>, scatter);
  add_reference(references, "scatter_add", add_problems<Kind::ScatterAdd>, scatter_add,
                scatter_add_gradients);
  add_reference(references, "scatter_reduce", add_reducing_problems, scatter_reduce,
                scatter_reduce_gradients);
}

}  // namespace tops::conformance
