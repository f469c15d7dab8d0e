// Metrics between matching slices, and between all pairs of them.
#include <algorithm>

#include "conformance/references/families.h"
#include "conformance/references/metric_samples.h"
#include "conformance/references/metrics.h"

namespace tops::conformance {
namespace {

class Distance final : public Reference {
 public:
  Distance() : Reference("distance") {}

  void add_problems(Plan& plan) const override {
    for_each_sample([&plan](const Sample& sample, Purpose purpose) {
      if (purpose == Purpose::Shapes) add_shapes(plan, sample);
      if (purpose == Purpose::Data) {
        plan.add([&](Random& random) { return matched(sample, {{23, 37}, Shape{1}}, random); });
        plan.add([&](Random& random) { return matched(sample, {{23, 37}, Shape{0}}, random); });
      }
      if (purpose == Purpose::Gradients)
        plan.always([&](Random& random) { return broadcast_problem(sample, {3, 1, 4}, {2, 4}, -1, random); });
      if (purpose != Purpose::Blocks) return;
      for (const Reduction& reduction : big_reductions()) {
        plan.add_big([&](Random& random) { return matched(sample, reduction, random); }, 3);
      }
    });
  }

  Exacts forward(const Problem& given) const override {
    const Problem problem = with_typed_scalar(given);
    const Pairs pairs = pairs_of(problem);
    Exact out =
        pairs.output(reduced_shape(shape_of(problem), axes(problem), problem.integer("keepdims", 0) != 0));
    for (int64_t i = 0; i < pairs.x_count(); ++i) pairs.append(out, i, i);
    return {out};
  }

  Exacts backward(const Problem& given, const Arrays& /*outputs*/, const Arrays& grads) const override {
    const Problem problem = with_typed_scalar(given);
    Pairs pairs = pairs_of(problem);
    for (int64_t i = 0; i < pairs.x_count(); ++i) pairs.add_gradient(i, i, grads[0].values[i]);
    Exacts gradients = pairs.gradients();
    for (Exact& gradient : gradients) gradient.summed = count(gradient.shape) < count(shape_of(problem));
    return gradients;
  }

 private:
  // A scalar takes the other operand's type if that is a float, or holds it as an integer. Only a
  // metric that compares rounds it to 16 bits.
  static Problem with_typed_scalar(Problem problem) {
    for (const size_t slot : {0, 1}) {
      Array& own = problem.inputs[slot];
      const Array& other = problem.inputs[1 - slot];
      if (!own.is_scalar || other.is_scalar) continue;
      const std::string_view metric = problem.string("metric", "");
      if (is_float(other.dtype) && metric != "hamming" && metric != "mismatches") {
        own = from_values(compute_type(other.dtype), {}, own.values);
      } else if (is_float(other.dtype) ||
                 (!is_float(own.dtype) && round_to(other.dtype, own.values[0]) == own.values[0])) {
        own = from_values(other.dtype, {}, own.values);
      }
    }
    return problem;
  }

  static Shape shape_of(const Problem& problem) {
    return broadcast(problem.inputs[0].shape, problem.inputs[1].shape);
  }

  static uint64_t axes(const Problem& problem) {
    const size_t rank = shape_of(problem).size();
    return axes_of(problem, rank, bit(rank) - 1);
  }

  static Pairs pairs_of(const Problem& problem) {
    const Array& x = problem.inputs[0];
    const Array& y = problem.inputs[1];
    return {problem, x, {x, shape_of(problem), axes(problem)}, y, {y, shape_of(problem), axes(problem)}};
  }

  static Problem matched(const Sample& sample, const Reduction& reduction, Random& random) {
    Problem problem = sample.problem(reduction.shape, reduction.shape, random);
    const bool keepdims = random.below(2) == 0;
    reduction.add_attrs(problem.attrs, keepdims);
    problem.batches = kept_batch(0b11, reduction.shape.size(), axes(problem), keepdims);
    return problem;
  }

  static Problem broadcast_problem(const Sample& sample, const Shape& x, const Shape& y, int64_t axis,
                                   Random& random) {
    Problem problem = sample.problem(x, y, random);
    problem.attrs.push_back(list_attr("axes", {axis}));
    return problem;
  }

  static void add_shapes(Plan& plan, const Sample& sample) {
    for (const Reduction& reduction : small_reductions()) {
      plan.add([&](Random& random) {
        Problem problem = matched(sample, reduction, random);
        problem.all_layouts = true;
        return problem;
      });
    }
    for (const int64_t axis : {0, -1}) {
      plan.add([&](Random& random) { return broadcast_problem(sample, {9, 35}, {35}, axis, random); });
      plan.add([&](Random& random) { return broadcast_problem(sample, {9, 1}, {9, 35}, axis, random); });
      plan.add([&](Random& random) { return broadcast_problem(sample, {5, 1, 19}, {7, 19}, axis, random); });
    }
  }
};

struct Operands {
  Shape x;
  Shape y;
  std::optional<Shape> axes{};
  std::optional<Shape> batch_axes{};
};

std::vector<Operands> small_operands() {
  return {{{5}, {5}},
          {{0, 5}, {3, 5}},
          {{3, 5}, {0, 5}},
          {{3, 0}, {4, 0}},
          {{1, 67}, {35, 67}},
          {{35, 1}, {19, 1}},
          {{13, 3}, {70, 3}},
          {{2, 3, 17}, {5, 17}},
          {{17, 9}, {17, 11}, Shape{0}},
          {{3, 4, 5}, {3, 6, 5}, Shape{0, -1}},
          {{3, 2}, {4}, Shape{}},
          {{3, 19, 5}, {3, 7, 5}, {}, Shape{0}},
          {{2, 1, 3, 8}, {1, 3, 2, 8}, {}, Shape{1, 0}},
          {{4, 3, 2, 2}, {4, 5, 1, 2}, Shape{0}, Shape{-1}},
          {{2, 3, 130}, {2, 2, 130}, {}, Shape{0}},
          {{0, 3, 5}, {1, 2, 5}, {}, Shape{0}},
          {{2, 3, 5}, {2, 0, 5}, {}, Shape{0}}};
}

// Each crosses the cache blocks in one or two of the three directions.
std::vector<Operands> big_operands() {
  return {{{211, 7}, {523, 7}},
          {{5, 4099}, {19, 4099}},
          {{19, 384}, {67, 384}},
          {{2, 19}, {9001, 19}},
          {{67, 21, 7}, {67, 35, 7}, {}, Shape{0}},
          {{2, 3, 4}, {2, 4100, 4}, {}, Shape{0}}};
}

// The pairs of one position in the batch after another. A side's slices are numbered with its own batch
// first.
class BatchedPairs {
 public:
  explicit BatchedPairs(const Problem& problem)
      : sides_{side_of(problem, problem.inputs[0]), side_of(problem, problem.inputs[1])},
        shape(broadcast(sides_[0].batch, sides_[1].batch)),
        pairs(problem, problem.inputs[0], sides_[0].slices, problem.inputs[1], sides_[1].slices) {
    for (Side& side : sides_) side.positions = broadcast_indices(side.batch, shape);
    shape.insert(shape.end(), {sides_[0].rows, sides_[1].rows});
  }

  // The slices of x and of y that element n of the result is between.
  std::array<int64_t, 2> at(int64_t n) const {
    const auto& [x, y] = sides_;
    const int64_t position = n / y.rows / x.rows;
    return {x.positions[position] * x.rows + n / y.rows % x.rows,
            y.positions[position] * y.rows + n % y.rows};
  }

  bool is_broadcast(size_t slot) const {
    return count(sides_[slot].batch) != std::ssize(sides_[slot].positions);
  }

 private:
  struct Side {
    Slices slices;
    Shape batch{};
    int64_t rows = 1;
    Indices positions{};
  };

  static Side side_of(const Problem& problem, const Array& array) {
    const size_t rank = array.shape.size();
    const uint64_t spanned = axes_of(problem, rank, bit(rank) >> 1);
    const Attr* listed = problem.attr("batch_axes");
    const uint64_t batch =
        axes_of({.attrs = {list_attr("axes", listed != nullptr ? listed->list : Shape{})}}, rank, 0);
    if ((batch & spanned) != 0) throw Refusal{"a batch axis is one that the slices span"};
    Side side = {Slices(array, array.shape, spanned)};
    Shape extents;
    Shape strides;
    for (const uint64_t group : {batch, ~(batch | spanned), spanned}) {
      for (size_t axis = 0; axis < rank; ++axis) {
        if (!has_bit(group, axis)) continue;
        extents.push_back(array.shape[axis]);
        strides.push_back(row_major(array.shape)[axis]);
        if (has_bit(batch, axis)) side.batch.push_back(array.shape[axis]);
        if (!has_bit(batch | spanned, axis)) side.rows *= array.shape[axis];
      }
    }
    side.slices.indices = offsets(extents, strides);
    std::ranges::transform(side.slices.indices, side.slices.values.begin(),
                           [&](int64_t i) { return array.values[i]; });
    return side;
  }

  std::array<Side, 2> sides_;

 public:
  Shape shape;  // of the result
  Pairs pairs;
};

class Cdist final : public Reference {
 public:
  Cdist() : Reference("cdist") {}

  void add_problems(Plan& plan) const override {
    for_each_sample([&plan](const Sample& sample, Purpose purpose) {
      const auto maker = [&](const Operands& operands) {
        return [&](Random& random) { return make(sample, operands, purpose == Purpose::Shapes, random); };
      };
      if (purpose == Purpose::Data) plan.add(maker({{13, 37}, {21, 37}}));
      if (purpose == Purpose::Gradients) {
        plan.always(maker({{3, 4}, {5, 4}}));
        plan.add(maker({{2, 3, 4}, {1, 2, 4}, {}, Shape{0}}));
        plan.add(maker({{19, 2, 3}, {19, 3, 3}, {}, Shape{0}}));
      }
      if (purpose == Purpose::Shapes) {
        for (const Operands& operands : small_operands()) plan.add(maker(operands));
      }
      if (purpose == Purpose::Blocks) {
        for (const Operands& operands : big_operands()) plan.add_big(maker(operands));
      }
    });
    for (const int64_t axis : {0, 2}) {
      plan.always([=](Random& random) {
        return make({{}, TOPS_FLOAT32, TOPS_FLOAT32}, {{3, 19, 5}, {3, 7, 5}, {}, Shape{axis}}, true, random);
      });
    }
  }

  Exacts forward(const Problem& problem) const override {
    const BatchedPairs batch(problem);
    Exact out = batch.pairs.output(batch.shape);
    for (int64_t n = 0; n < count(batch.shape); ++n) batch.pairs.append(out, batch.at(n)[0], batch.at(n)[1]);
    return {out};
  }

  Exacts backward(const Problem& problem, const Arrays& /*outputs*/, const Arrays& grads) const override {
    BatchedPairs batch(problem);
    for (int64_t n = 0; n < count(batch.shape); ++n)
      batch.pairs.add_gradient(batch.at(n)[0], batch.at(n)[1], grads[0].values[n]);
    Exacts gradients = batch.pairs.gradients();
    for (const size_t slot : {0, 1}) gradients[slot].summed = batch.is_broadcast(slot);
    return gradients;
  }

 private:
  static Problem make(const Sample& sample, const Operands& operands, bool all_layouts, Random& random) {
    Problem problem = sample.problem(operands.x, operands.y, random);
    problem.all_layouts = all_layouts;
    if (operands.axes) problem.attrs.push_back(list_attr("axes", *operands.axes));
    if (operands.batch_axes) problem.attrs.push_back(list_attr("batch_axes", *operands.batch_axes));
    if (operands.batch_axes == Shape{0} && operands.x[0] == operands.y[0])
      problem.batches = {{0b11, 0, 0}, {0b01, 1, 1}};
    if (!operands.axes && operands.x.size() == 2) problem.batches = {{0b01, 0, 0}, {0b10, 0, 1}};
    return problem;
  }
};

}  // namespace

void add_distances(References& references) {
  references.push_back(std::make_unique<Distance>());
  references.push_back(std::make_unique<Cdist>());
}

}  // namespace tops::conformance
