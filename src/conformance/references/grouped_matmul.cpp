// grouped_matmul, term by term.
#include "conformance/references/families.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance {
namespace {

enum Slot : size_t { kA, kB, kOffsets, kBias };

void check(const Problem& problem) {
  const Array& a = problem.inputs[kA];
  const Array& b = problem.inputs[kB];
  const Array& offsets = problem.inputs[kOffsets];
  const Array& bias = problem.input(kBias);
  if (a.shape.size() != 2 || b.shape.size() != 3 || a.shape[1] != b.shape[1] ||
      offsets.shape != Shape{b.shape[0]} || (bias && bias.shape != Shape{b.shape[0], b.shape[2]}))
    throw Refusal{"the shapes do not fit"};
  if (!is_float(a.dtype) || !is_float(b.dtype) || !is_integer(offsets.dtype) ||
      (bias && !is_float(bias.dtype)) || !is_float(problem.dtype(a.dtype)))
    throw Refusal{"a type does not fit"};
}

// Calls visit(out, row, group, column) for each result that is in a group.
template <class Visit> void for_each_result(const Problem& problem, Visit visit) {
  const int64_t rows = problem.inputs[kA].shape[0];
  const int64_t columns = problem.inputs[kB].shape[2];
  const Reals& ends = problem.inputs[kOffsets].values;
  int64_t row = 0;
  for (int64_t group = 0; group < std::ssize(ends) && rows * columns != 0; ++group) {
    if (ends[group] < row || ends[group] > rows) throw Refusal{"an offset is out of order or out of range"};
    for (; row < ends[group]; ++row) {
      for (int64_t column = 0; column < columns; ++column) visit(row * columns + column, row, group, column);
    }
  }
}

Exacts forward(const Problem& problem) {
  check(problem);
  const Array& a = problem.inputs[kA];
  const Array& b = problem.inputs[kB];
  const int64_t inner = b.shape[1];
  const int64_t columns = b.shape[2];
  std::vector<Sum> sums(a.shape[0] * columns);
  for_each_result(problem, [&](int64_t out, int64_t row, int64_t group, int64_t column) {
    for (int64_t k = 0; k < inner; ++k)
      sums[out].add(a.values[row * inner + k] * b.values[(group * inner + k) * columns + column]);
    if (problem.input(kBias)) sums[out].add(problem.inputs[kBias].values[group * columns + column]);
  });
  return {totals(problem.dtype(promote(a.dtype, b.dtype)), {a.shape[0], columns}, sums)};
}

Exacts backward(const Problem& problem, const Array& grad) {
  const int64_t inner = problem.inputs[kB].shape[1];
  const int64_t columns = problem.inputs[kB].shape[2];
  GradientSums sums(problem);
  for_each_result(problem, [&](int64_t out, int64_t row, int64_t group, int64_t column) {
    for (int64_t k = 0; k < inner; ++k) {
      const int64_t i = row * inner + k;
      const int64_t j = (group * inner + k) * columns + column;
      sums[kA][i].add(grad.values[out] * problem.inputs[kB].values[j]);
      sums[kB][j].add(grad.values[out] * problem.inputs[kA].values[i]);
    }
    if (problem.input(kBias)) sums[kBias][group * columns + column].add(grad.values[out]);
  });
  return sums.totals(0);
}

struct Routing {
  int64_t rows;
  int64_t inner;
  int64_t columns;
  Reals ends;
};

// What no group uses is NaN, which must change nothing.
Problem routed(tops_dtype a_type, tops_dtype b_type, const Routing& routing, Random& random) {
  const auto& [rows, inner, columns, ends] = routing;
  const int64_t groups = std::ssize(ends);
  Reals a = random.array(a_type, {rows, inner}, Values::Ordinary).values;
  Reals b = random.array(b_type, {groups, inner, columns}, Values::Ordinary).values;
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    const int64_t row = i / inner;
    if (groups == 0 || row >= ends.back()) a[i] = kNan;
  }
  for (int64_t i = 0; i < std::ssize(b); ++i) {
    const int64_t group = i / inner / columns;
    if (ends[group] == (group == 0 ? 0 : ends[group - 1])) b[i] = kNan;
  }
  Problem problem{
      .inputs = {from_values(a_type, {rows, inner}, a), from_values(b_type, {groups, inner, columns}, b),
                 from_values(random.below(2) == 0 ? TOPS_INT64 : TOPS_INT32, {groups}, ends)},
      .all_layouts = a.size() + b.size() < 3000};
  if (random.below(6) == 0) problem.attrs.push_back(dtype_attr("dtype", random.pick(kFloatTypes)));
  if (random.below(2) == 0) {
    problem.inputs.push_back(random.array(a_type, {groups, columns}, Values::Ordinary));
  } else {
    problem.batches = {{bit(kB), 2, 1}};
  }
  return problem;
}

void add_problems(Plan& plan) {
  const auto make = [](tops_dtype a_type, tops_dtype b_type, const Routing& routing) {
    return [=](Random& random) { return routed(a_type, b_type, routing, random); };
  };
  const std::vector<Routing> small = {{0, 3, 2, {0, 0}},
                                      {3, 0, 2, {1, 2}},
                                      {3, 2, 0, {1, 3}},
                                      {3, 2, 4, {}},
                                      {5, 3, 4, {0, 0, 0}},
                                      {4, 70, 19, {1, 2, 3, 4}},
                                      {41, 9, 35, {0, 17, 17, 19, 36}},
                                      {7, 5, 1, {2, 7}},
                                      {5, 3, 4, {3, 2, 5}},
                                      {5, 3, 4, {-1, 2, 5}},
                                      {5, 3, 4, {1, 2, 6}}};
  for (const Routing& routing : small) {
    for (const tops_dtype type : kFloatTypes)
      plan.add(make(type, type, routing), type == TOPS_FLOAT32 ? 1 : 2);
  }
  for (const tops_dtype a_type : kFloatTypes) {
    for (const tops_dtype b_type : kFloatTypes) plan.add(make(a_type, b_type, {13, 19, 18, {2, 13}}), 2);
  }
  plan.add(make(TOPS_INT32, TOPS_FLOAT32, {2, 2, 2, {2}}));
  for (const Routing& routing : std::vector<Routing>{
           {150, 67, 139, {3, 90, 90, 149}}, {9, 1100, 70, {1, 9}}, {1300, 7, 20, {70, 1200}}}) {
    plan.add_big(make(TOPS_FLOAT32, TOPS_FLOAT32, routing));
    plan.add_big(make(TOPS_BFLOAT16, TOPS_BFLOAT16, routing), 2);
  }
  plan.always(make(TOPS_FLOAT32, TOPS_BFLOAT16, {24, 66, 67, {3, 3, 22}}));
  plan.always(make(TOPS_FLOAT32, TOPS_FLOAT32, {5, 3, 4, {3, 2, 5}}));
  plan.always([](Random& random) {
    Problem problem = routed(TOPS_FLOAT64, TOPS_FLOAT64, {5, 3, 2, {2, 5}}, random);
    problem.attrs.clear();
    problem.gradients = Gradients::Differences;
    return problem;
  });
}

}  // namespace

void add_grouped_matmul(References& references) {
  add_reference(references, "grouped_matmul", add_problems, forward, backward);
}

}  // namespace tops::conformance
