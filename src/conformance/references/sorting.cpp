// sort, argsort and topk, from a stable comparison sort.
#include <algorithm>
#include <numeric>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/moves.h"
#include "conformance/references/ordering.h"

namespace tops::conformance {
namespace {

struct Order {
  Moves moves;
  Exact indices;
};

Order order_of(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const size_t axis = axis_of(problem, -1);
  const bool descends =
      problem.attr("k") != nullptr ? problem.integer("largest", 1) : problem.integer("descending", 0);
  const Slices lines(x, x.shape, bit(axis));
  Shape shape = x.shape;
  shape[axis] = problem.integer("k", lines.width);
  if (shape[axis] < 0 || shape[axis] > lines.width) throw Refusal{"k is out of range"};
  const Slices targets(from_values(TOPS_FLOAT64, shape, Reals(count(shape))), shape, bit(axis));
  Order order = {{x.dtype, shape, std::vector<Source>(count(shape))},
                 {TOPS_INT64, shape, Reals(count(shape))}};
  for (int64_t n = 0; n < lines.number; ++n) {
    const std::span<const Real> line = lines[n];
    Indices permutation(line.size());
    std::iota(permutation.begin(), permutation.end(), 0);
    std::stable_sort(permutation.begin(), permutation.end(), [&](int64_t a, int64_t b) {
      return descends ? sorts_before(line[b], line[a]) : sorts_before(line[a], line[b]);
    });
    for (int64_t i = 0; i < shape[axis]; ++i) {
      const int64_t at = targets.indices[n * shape[axis] + i];
      order.moves.sources[at].index = lines.indices[n * lines.width + permutation[i]];
      order.indices.values[at] = static_cast<Real>(permutation[i]);
    }
  }
  return order;
}

template <bool Top> void add_problems(Plan& plan) {
  const auto make = [](tops_dtype type, const Line& line, Values values, Random& random) {
    Problem problem = line_problem(random.array(type, line.shape, values), line);
    problem.all_layouts = count(line.shape) < 1000;
    if (random.below(2) == 0)
      problem.attrs.push_back(Top ? bool_attr("largest", false) : bool_attr("descending", true));
    const int64_t length = line.shape[(line.axis + std::ssize(line.shape)) % std::ssize(line.shape)];
    const std::array<int64_t, 8> counts = {1, 1, 2, length / 20, length / 20, length / 2, length, length + 1};
    if (Top) problem.attrs.push_back(int_attr("k", values == Values::Ordinary ? 2 : random.pick(counts)));
    return problem;
  };
  const auto any_values = [](Random& random) {
    return random.below(3) == 0 ? Values::Grid : Values::Special;
  };
  for (const tops_dtype type : kAllTypes) {
    for (const Line& line : small_lines())
      plan.add([&](Random& random) { return make(type, line, any_values(random), random); });
  }
  for (const Line& line : big_lines()) {
    for (const tops_dtype type : {TOPS_FLOAT32, TOPS_INT64}) {
      plan.add_big([&](Random& random) { return make(type, line, any_values(random), random); },
                   line.shape.size());
    }
  }
  plan.always([&](Random& random) { return make(TOPS_FLOAT32, {{2, 700}, 1}, Values::Special, random); });
  plan.always([&](Random& random) {
    return with_differences(make(TOPS_FLOAT64, {{3, 6}, 1}, Values::Ordinary, random));
  });
}

}  // namespace

void add_sorting(References& references) {
  add_moves(references, "sort", add_problems<false>,
            [](const Problem& problem) { return order_of(problem).moves; });
  add_reference(references, "argsort", add_problems<false>,
                [](const Problem& problem) { return Exacts{order_of(problem).indices}; });
  add_reference(
      references, "topk", add_problems<true>,
      [](const Problem& problem) {
        const Order order = order_of(problem);
        return Exacts{moved(problem, order.moves), order.indices};
      },
      [](const Problem& problem, const Array& grad) {
        return moved_back(problem, order_of(problem).moves, grad);
      });
}

}  // namespace tops::conformance
