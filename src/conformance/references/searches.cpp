// Searches, by brute force over the whole matrix of distances.
#include <algorithm>

#include "conformance/references/families.h"
#include "conformance/references/metric_samples.h"
#include "conformance/references/metrics.h"

namespace tops::conformance {
namespace {

struct Sizes {
  Shape queries;
  Shape base;
  int64_t keep;  // neighbours for each query: k, or about as many as the radius takes in
  bool with_itself = false;
};

std::vector<Sizes> sizes_for(Purpose purpose) {
  if (purpose == Purpose::Gradients) return {{{3, 4}, {6, 4}, 2}, {{6, 4}, {6, 4}, 2, true}};
  if (purpose == Purpose::Data) return {{{7, 19}, {45, 19}, 9}, {{17, 6}, {17, 6}, 16, true}};
  if (purpose == Purpose::Blocks) {
    return {{{3, 19}, {20011, 19}, 70}, {{601, 5}, {601, 5}, 3, true}, {{17, 384}, {131, 384}, 5}};
  }
  return {{{1, 5}, {1, 5}, 1},   {{0, 5}, {3, 5}, 2},       {{3, 5}, {0, 5}, 0},
          {{3, 5}, {4, 5}, 0},   {{3, 0}, {4, 0}, 2},       {{5, 67}, {35, 67}, 35},
          {{13, 3}, {70, 3}, 1}, {{1, 5}, {1, 5}, 0, true}, {{9, 2}, {9, 2}, 4, true}};
}

const Array& base_of(const Problem& problem) {
  return problem.input(1) ? problem.inputs[1] : problem.inputs[0];
}

// NaN ranks last.
bool is_better(Real a, Real b, bool is_similarity) {
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(a);
  return is_similarity ? a > b : a < b;
}

class Search : public Selection {
 public:
  using Selection::Selection;

  void add_problems(Plan& plan) const override {
    for_each_sample([&](const Sample& sample, Purpose purpose) {
      for (const Sizes& sizes : sizes_for(purpose)) {
        const auto maker = [&](Random& random) {
          Problem problem = sample.problem(sizes.queries, sizes.base, random);
          problem.all_layouts = purpose == Purpose::Shapes;
          complete(problem, sizes);
          return problem;
        };
        if (purpose == Purpose::Blocks) plan.add_big(maker, sample.attrs.empty() ? 1 : 2);
        if (purpose == Purpose::Gradients) plan.always(maker);
        if (purpose == Purpose::Data || purpose == Purpose::Shapes) plan.add(maker);
      }
    });
  }

  Problem source(const Problem& problem) const override {
    Problem matrix{"cdist", {}, {problem.inputs[0], base_of(problem)}};
    for (const char* name : {"metric", "p", "eps", "dtype"}) {
      if (const Attr* attr = problem.attr(name)) matrix.attrs.push_back(*attr);
    }
    return matrix;
  }

  Exacts source_forward(const Problem& matrix) const override { return {all_pairs(matrix)}; }

 protected:
  // Adds the search's own attributes.
  virtual void complete(Problem& problem, const Sizes& sizes) const = 0;

  static Exact values_output(const Problem& problem) {
    const tops_dtype type = Pairs::result_type(problem, problem.inputs[0].dtype, base_of(problem).dtype);
    return {.dtype = type, .signed_zeros = true};
  }
};

class Knn final : public Search {
 public:
  Knn() : Search("knn") {}

  void add_problems(Plan& plan) const override {
    Search::add_problems(plan);
    for (const Shape& queries : std::vector<Shape>{{7}, {2, 3, 7}}) {
      plan.always([&](Random& random) {
        Problem problem =
            Sample{{int_attr("k", 4)}, TOPS_FLOAT32, TOPS_FLOAT32}.problem(queries, {21, 7}, random);
        problem.all_layouts = true;
        return problem;
      });
    }
    add_masked_problems(plan);
  }

  Exacts select(const Problem& problem, const Reals& matrix) const override {
    const int64_t rows = problem.inputs[1].shape[0];
    Shape all = problem.inputs[0].shape;
    all.back() = rows;
    const Reals allowed = problem.input(2) ? tiled(problem.inputs[2], all).values : Reals(count(all), 1);
    const int64_t k = problem.integer("k", 0);
    const bool is_similarity = Pairs::is_similarity(problem);
    const bool exclude_self = problem.integer("exclude_self", 0) != 0;
    Exact distances = values_output(problem);
    distances.shape = problem.inputs[0].shape;
    distances.shape.back() = k;
    Exact indices{TOPS_INT64, distances.shape};
    for (int64_t i = 0; i * k < count(distances.shape); ++i) {
      const auto row = matrix.begin() + i * rows;
      Indices order = offsets({rows}, {1});
      if (exclude_self) order.erase(order.begin() + i);
      std::erase_if(order, [&](int64_t j) { return allowed[i * rows + j] == 0; });
      std::stable_sort(order.begin(), order.end(),
                       [&](int64_t a, int64_t b) { return is_better(row[a], row[b], is_similarity); });
      for (int64_t rank = 0; rank < k; ++rank) {
        const bool is_found = rank < std::ssize(order);
        distances.values.push_back(is_found ? row[order[rank]] : is_similarity ? -kInf : kInf);
        indices.values.push_back(is_found ? order[rank] : -1);
      }
    }
    return {distances, indices};
  }

  Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const override {
    Pairs pairs = Pairs::along_rows(problem, problem.inputs[0], problem.inputs[1]);
    const int64_t k = problem.integer("k", 0);
    for (int64_t n = 0; n < std::ssize(grads[0].values); ++n) {
      if (outputs[1].values[n] >= 0)
        pairs.add_gradient(n / k, static_cast<int64_t>(outputs[1].values[n]), grads[0].values[n]);
    }
    return pairs.gradients();
  }

 private:
  // Of each `one_in` rows, about one is allowed. Where the queries share a mask, some of the others are NaN.
  Problem masked(const Sample& sample, const Sizes& sizes, const Shape& shape, int64_t one_in,
                 Random& random) const {
    Problem problem = sample.problem(sizes.queries, sizes.base, random);
    complete(problem, sizes);
    std::vector<Bits> bytes(count(shape));
    for (Bits& byte : bytes) byte = random.below(one_in) == 0 ? 1 + random.below(255) : 0;
    Reals base = problem.inputs[1].values;
    for (size_t j = 0; shape == Shape{sizes.base[0]} && j < bytes.size(); j += 3) {
      if (bytes[j] == 0) base[j * sizes.base[1]] = kNan;
    }
    problem.inputs[1] = from_values(sample.y_type, sizes.base, base);
    problem.inputs.push_back(from_bits(TOPS_BOOL, shape, bytes));
    if (shape.size() > 1) problem.batches.clear();
    problem.all_layouts = count(sizes.base) < 1000;
    return problem;
  }

  void add_masked_problems(Plan& plan) const {
    const Sample nearest = {{}, TOPS_FLOAT32, TOPS_FLOAT32};
    const Sample greatest = {{string_attr("metric", "dot")}, TOPS_FLOAT64, TOPS_FLOAT64, Cloud::Grid};
    const Sample rounded = {{dtype_attr("dtype", TOPS_FLOAT16)}, TOPS_FLOAT32, TOPS_FLOAT32};
    plan.always([&](Random& random) {
      return masked(nearest, {{2, 3, 7}, {70, 7}, 9}, {2, 1, 70}, 8, random);
    });
    for (const Sample& sample : {nearest, greatest, rounded}) {
      for (const int64_t one_in : {2, 7, 60}) {
        const auto maker = [&](const Sizes& sizes, const Shape& shape) {
          return [=, this](Random& random) { return masked(sample, sizes, shape, one_in, random); };
        };
        for (const int64_t k : {4, 30}) {
          for (const Shape& shape : std::vector<Shape>{{131}, {9, 131}, {9, 1}, {}})
            plan.add(maker({{9, 5}, {131, 5}, k}, shape));
          plan.add(maker({{35, 3}, {35, 3}, k, true}, {35, 35}));
          plan.add_big(maker({{9, 32}, {2100, 32}, k}, k == 4 ? Shape{9, 2100} : Shape{2100}));
        }
      }
    }
  }

  void complete(Problem& problem, const Sizes& sizes) const override {
    problem.attrs.push_back(int_attr("k", sizes.keep));
    if (sizes.with_itself) {
      problem.attrs.push_back(bool_attr("exclude_self", true));
      problem.inputs[1] = problem.inputs[0];
    } else {
      problem.batches = {{}};
    }
  }
};

class RadiusSearch final : public Search {
 public:
  RadiusSearch() : Search("radius_search") {}

  Exacts select(const Problem& problem, const Reals& matrix) const override {
    const int64_t rows = base_of(problem).shape[0];
    const Real radius = problem.real("radius", 0);
    const bool is_similarity = Pairs::is_similarity(problem);
    Exacts outputs = {{TOPS_INT64}, {TOPS_INT64}, values_output(problem)};
    for (int64_t n = 0; n < std::ssize(matrix); ++n) {
      const int64_t i = n / rows;
      const int64_t j = n % rows;
      const bool is_within = is_similarity ? matrix[n] >= radius : matrix[n] <= radius;
      if (!is_within || (!problem.input(1) && i >= j)) continue;
      outputs[0].values.push_back(i);
      outputs[1].values.push_back(j);
      outputs[2].values.push_back(matrix[n]);
    }
    for (Exact& output : outputs) output.shape = {std::ssize(output.values)};
    return outputs;
  }

  Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const override {
    Pairs pairs = Pairs::along_rows(problem, problem.inputs[0], base_of(problem));
    for (size_t n = 0; n < grads[2].values.size(); ++n) {
      pairs.add_gradient(static_cast<int64_t>(outputs[0].values[n]),
                         static_cast<int64_t>(outputs[1].values[n]), grads[2].values[n], !problem.input(1));
    }
    return pairs.gradients();
  }

 private:
  void complete(Problem& problem, const Sizes& sizes) const override {
    if (sizes.with_itself) problem.inputs.pop_back();
    problem.attrs.push_back(float_attr("radius", static_cast<double>(choose_radius(problem, sizes.keep))));
  }

  // One of the first query's own distances, so that a pair lies on the boundary or within rounding of it.
  Real choose_radius(const Problem& problem, int64_t keep) const {
    Problem first = source(problem);
    if (first.inputs[0].shape[0] == 0 || first.inputs[1].shape[0] == 0) return 1;
    first.inputs[0] = slice(first.inputs[0], 0, 0, 1);
    Exact row;
    try {
      row = all_pairs(first);
    } catch (const Refusal&) {
      return 1;
    }
    const bool is_similarity = Pairs::is_similarity(problem);
    std::sort(row.values.begin(), row.values.end(),
              [=](Real a, Real b) { return is_better(a, b, is_similarity); });
    const Real radius = round_to(row.dtype, row.values[std::min<int64_t>(keep, std::ssize(row.values) - 1)]);
    // Finite differences must not step across the boundary.
    if (problem.gradients == Gradients::Differences) return radius + 0x1p-10L;
    return std::isnan(radius) ? 1 : radius;
  }
};

}  // namespace

void add_searches(References& references) {
  references.push_back(std::make_unique<Knn>());
  references.push_back(std::make_unique<RadiusSearch>());
}

}  // namespace tops::conformance
