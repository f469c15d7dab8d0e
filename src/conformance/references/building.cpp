// Ops that put a tensor together, from others or from numbers.
#include <algorithm>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance {
namespace {

// Runs `make(type, shape, random)` for every type and shape, and once against finite differences.
template <class Make> FunctionReference::AddProblems over_shapes(Make make) {
  return [make](Plan& plan) {
    const std::vector<Shape> shapes = {{},     {0},     {1},     {67},      {3, 0},
                                       {1, 1}, {9, 35}, {35, 2}, {2, 3, 4}, {2, 1, 2, 1, 3, 2}};
    for (const tops_dtype type : kAllTypes) {
      for (const Shape& shape : shapes) {
        plan.add([&](Random& random) {
          Problem problem = make(random.array(type, shape, Values::Special), random);
          problem.all_layouts = true;
          return problem;
        });
      }
    }
    plan.add_big([&](Random& random) {
      return make(random.array(TOPS_FLOAT32, {131, 259}, Values::Ordinary), random);
    });
    for (int again = 0; again < 4; ++again) {
      plan.always([&](Random& random) {
        return with_differences(make(random.array(TOPS_FLOAT64, {3, 4}, Values::Ordinary), random));
      });
    }
  };
}

Problem concat_problem(const Array& first, Random& random) {
  const int64_t rank = std::ssize(first.shape);
  const int64_t axis = random.below(2 * rank) - rank;
  Problem problem = {.attrs = {int_attr("axis", axis)}, .inputs = {first}};
  for (int64_t more = rank == 0 ? 0 : random.below(5); more > 0; --more) {
    Shape shape = first.shape;
    shape[(axis + rank) % rank] = random.below(9);
    const tops_dtype type = random.below(6) == 0 ? random.pick(kAllTypes) : first.dtype;
    if (is_float(type) != is_float(first.dtype)) problem.gradients = Gradients::None;
    problem.inputs.push_back(
        random.array(first.shape == Shape{3, 4} ? first.dtype : type, shape, Values::Ordinary));
  }
  return problem;
}

Moves concat(const Problem& problem) {
  const size_t axis = axis_of(problem, 0);
  const bool any_float =
      std::ranges::any_of(problem.inputs, [](const Array& part) { return is_float(part.dtype); });
  tops_dtype dtype = TOPS_BOOL;
  Shape shape = problem.inputs[0].shape;
  shape[axis] = 0;
  for (const Array& part : problem.inputs) {
    shape[axis] += part.shape[axis];
    if (is_float(part.dtype) == any_float) dtype = promote(dtype, part.dtype);
  }
  return moves_of(dtype, shape, [&](Shape at) {
    size_t slot = 0;
    for (; at[axis] >= problem.inputs[slot].shape[axis]; ++slot) at[axis] -= problem.inputs[slot].shape[axis];
    return Source{slot, index_at(problem.inputs[slot].shape, at)};
  });
}

// A list for the last axes, at the full rank.
Shape at_rank(Shape list, size_t rank, int64_t filler) {
  if (list.size() < rank) list.insert(list.begin(), rank - list.size(), filler);
  return list;
}

Shape random_list(int64_t length, int64_t low, int64_t high, Random& random) {
  Shape list(length);
  for (int64_t& value : list) value = low + random.below(high - low + 1);
  return list;
}

Problem tile_problem(const Array& x, Random& random) {
  return {.attrs = {list_attr("repetitions",
                              random_list(random.below(4), random.below(8) == 0 ? 0 : 1, 3, random))},
          .inputs = {x}};
}

Moves tile(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Shape counts = at_rank(problem.attr("repetitions")->list, x.shape.size(), 1);
  const Shape own = at_rank(x.shape, counts.size(), 1);
  Shape shape = own;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= counts[axis];
  Moves moves = moves_of(x.dtype, shape, [&](Shape at) {
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] %= own[axis];
    return Source{0, index_at(own, at)};
  });
  moves.sums = true;
  return moves;
}

Problem pad_problem(const Array& x, Random& random) {
  const char* mode =
      random.pick(std::array{"constant", "constant", "replicate", "reflect", "symmetric", "circular"});
  Problem problem = {.attrs = {string_attr("mode", mode)}, .inputs = {x}};
  for (const char* side : {"before", "after"}) {
    const int64_t length = std::min<int64_t>(random.below(4), std::ssize(x.shape));
    problem.attrs.push_back(list_attr(side, random_list(length, -1, random.below(3) == 0 ? 11 : 2, random)));
  }
  if (std::string_view(mode) == "constant" && random.below(2) == 0)
    problem.inputs.push_back(scalar(x.shape.size() % 2 == 0 ? TOPS_INT64 : TOPS_FLOAT64, 1));
  return problem;
}

// The index that padding at `position` reads, found by reflecting or wrapping until it is in [0, extent).
int64_t padding_source(std::string_view mode, int64_t position, int64_t extent) {
  if (mode == "replicate" || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  while (position < 0 || position >= extent) {
    if (mode == "circular") position += position < 0 ? extent : -extent;
    if (mode == "reflect") position = position < 0 ? -position : 2 * (extent - 1) - position;
    if (mode == "symmetric") position = position < 0 ? -1 - position : 2 * extent - 1 - position;
  }
  return position;
}

Moves pad(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const std::string_view mode = problem.string("mode", "constant");
  const auto widths = [&](const char* side) {
    return at_rank(problem.attr(side) != nullptr ? problem.attr(side)->list : Shape{}, x.shape.size(), 0);
  };
  const Shape before = widths("before");
  const Shape after = widths("after");
  Shape shape = x.shape;
  Shape kept = x.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] += before[axis] + after[axis];
    kept[axis] += std::min<int64_t>(before[axis], 0) + std::min<int64_t>(after[axis], 0);
    if (kept[axis] < 0) throw Refusal{"more is cut than there is"};
    if (kept[axis] == 0 && shape[axis] != 0 && mode != "constant")
      throw Refusal{"there is nothing to repeat"};
  }
  return moves_of(x.dtype, shape, [&](Shape at) {
    for (size_t axis = 0; axis < at.size(); ++axis) {
      const int64_t position = at[axis] - std::max<int64_t>(before[axis], 0);
      if (mode == "constant" && (position < 0 || position >= kept[axis]))
        return problem.input(1) ? Source{1, 0} : Source{};
      at[axis] = padding_source(mode, position, kept[axis]) - std::min<int64_t>(before[axis], 0);
    }
    return Source{0, index_at(x.shape, at)};
  });
}

Problem triangle_problem(const Array& x, Random& random) {
  const std::array<int64_t, 8> diagonals = {0, 0, 1, -1, 7, -34, INT64_MAX, INT64_MIN};
  return {.attrs = {int_attr("k", random.pick(diagonals))}, .inputs = {x}};
}

template <bool Lower> Moves triangle(const Problem& problem) {
  const Array& x = problem.inputs[0];
  if (x.shape.size() < 2) throw Refusal{"x is no matrix"};
  return moves_of(x.dtype, x.shape, [&](const Shape& at) {
    const int64_t diagonal = at.back() - at[at.size() - 2];
    const int64_t k = problem.integer("k", 0);
    return (Lower ? diagonal <= k : diagonal >= k) ? Source{0, index_at(x.shape, at)} : Source{};
  });
}

Problem full_problem(const Array& x, Random& random) {
  const Arrays scalars = {scalar(TOPS_BOOL, 1), scalar(TOPS_INT64, -300), scalar(TOPS_UINT64, 7),
                          scalar(TOPS_FLOAT64, 0.1L)};
  Problem problem = {.inputs = {x.shape.size() <= 1
                                    ? random.pick(scalars)
                                    : random.array(x.dtype, {x.shape.back()}, Values::Ordinary)}};
  if (random.below(3) == 0) {
    problem.output = {x.dtype, x.shape};
    return problem;
  }
  problem.attrs = {list_attr("shape", x.shape)};
  if (random.below(2) == 0) problem.attrs.push_back(dtype_attr("dtype", x.dtype));
  return problem;
}

Moves full(const Problem& problem) {
  const Array& value = problem.inputs[0];
  const tops_dtype own = value.is_scalar && is_float(value.dtype) ? TOPS_FLOAT32 : value.dtype;
  const tops_dtype dtype = problem.dtype(problem.output ? problem.output.dtype : own);
  if (value.is_scalar && is_integer(value.dtype) && is_integer(dtype) &&
      round_to(dtype, value.values[0]) != value.values[0]) {
    throw Refusal{"the value does not fit"};
  }
  Moves moves = moves_of(dtype, problem.output ? problem.output.shape : problem.attr("shape")->list,
                         [&](const Shape& at) {
                           return Source{0, index_at(value.shape, at)};
                         });
  moves.sums = true;
  return moves;
}

void add_ranges(Plan& plan) {
  const auto whole = [](Real value) { return scalar(TOPS_INT64, value); };
  const auto real = [](Real value) { return scalar(TOPS_FLOAT64, value); };
  const std::vector<Arrays> ranges = {{whole(67)},
                                      {whole(-3)},
                                      {whole(5), whole(5)},
                                      {whole(100), whole(-31), whole(-7)},
                                      {whole(9), {}, whole(2)},
                                      {whole(0), whole(9), whole(0)},
                                      {whole(0x1p60L + 1), whole(0x1p60L + 9)},
                                      {whole(-0x1p63L), whole(0x1p63L - 1), whole(0x1p62L)},
                                      {real(2.5)},
                                      {whole(1), real(9), real(0.1L)},
                                      {real(1), real(-1), real(-0.125)},
                                      {real(0), real(kInf)},
                                      {whole(5000)}};
  for (const Arrays& range : ranges) {
    plan.always([&](Random&) { return Problem{.inputs = range, .all_layouts = true}; });
    for (const tops_dtype type : kAllTypes)
      plan.add([&](Random&) { return Problem{.attrs = {dtype_attr("dtype", type)}, .inputs = range}; });
  }
  plan.add_big([&](Random&) { return Problem{.inputs = {real(-7), real(50), real(0.0003L)}}; });
}

Exacts arange(const Problem& problem) {
  const bool real = std::ranges::any_of(problem.inputs, [](const Array& x) { return is_float(x.dtype); });
  const auto read = [&](size_t slot) {
    return round_to(real ? TOPS_FLOAT64 : TOPS_INT64, problem.input(slot).values[0]);
  };
  const Real start = problem.input(1) ? read(0) : 0;
  const Real stop = read(problem.input(1) ? 1 : 0);
  const Real step = problem.input(2) ? read(2) : 1;
  Exact out{problem.dtype(problem.output ? problem.output.dtype : real ? TOPS_FLOAT32 : TOPS_INT64)};
  if (step == 0 || (stop - start) / step == kInf || out.dtype == TOPS_BOOL)
    throw Refusal{"the steps cannot be counted, or are bools"};
  const Real steps =
      real ? static_cast<double>(stop - start) / static_cast<double>(step) : (stop - start) / step;
  // A quotient that underflows still leaves the start.
  for (int64_t n = 0; n < steps || (n == 0 && (stop - start) / step > 0); ++n) {
    const Real value = real ? static_cast<double>(start) + static_cast<double>(n) * static_cast<double>(step)
                            : start + n * step;
    out.values.push_back(round_to(out.dtype, value));
    if (!real && is_integer(out.dtype) && out.values.back() != value) throw Refusal{"the range does not fit"};
  }
  out.shape = {std::ssize(out.values)};
  return {out};
}

}  // namespace

void add_building(References& references) {
  add_moves(references, "concat", over_shapes(concat_problem), concat);
  const auto add_tiles = [](Plan& plan) {
    over_shapes(tile_problem)(plan);
    // More axes and repeated axes together than a tensor can have.
    plan.always([](Random& random) {
      return Problem{.attrs = {list_attr("repetitions", {3, 2, 2, 2, 1, 2, 2, 2, 2, 2})},
                     .inputs = {random.array(TOPS_FLOAT32, {2, 2, 2, 2, 1, 2, 2, 2, 2}, Values::Ordinary)}};
    });
  };
  add_moves(references, "tile", add_tiles, tile);
  add_moves(references, "pad", over_shapes(pad_problem), pad);
  add_moves(references, "tril", over_shapes(triangle_problem), triangle<true>);
  add_moves(references, "triu", over_shapes(triangle_problem), triangle<false>);
  add_moves(references, "full", over_shapes(full_problem), full);
  add_reference(references, "arange", add_ranges, arange);
}

}  // namespace tops::conformance
