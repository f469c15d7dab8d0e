// Products of matrices and of complex numbers, term by term.
#include "conformance/references/families.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance {
namespace {

enum Slot : size_t { kA, kB, kBias };

class Terms {
 public:
  explicit Terms(const Problem& problem) {
    Shape a = problem.inputs[kA].shape;
    Shape b = problem.inputs[kB].shape;
    if (a.empty() || b.empty()) throw Refusal{"an operand has no axis"};
    Shape matrix;
    a.size() == 1 ? void(a.insert(a.begin(), 1)) : matrix.push_back(a.end()[-2]);
    b.size() == 1 ? b.push_back(1) : matrix.push_back(b.back());
    if (a.back() != b.end()[-2]) throw Refusal{"the inner extents differ"};
    rows_ = a.end()[-2];
    width_ = a.back();
    columns_ = b.back();
    a.resize(a.size() - 2);
    b.resize(b.size() - 2);
    shape = broadcast(a, b);
    a_matrices_ = broadcast_indices(a, shape);
    b_matrices_ = broadcast_indices(b, shape);
    shape.insert(shape.end(), matrix.begin(), matrix.end());
  }

  // Calls visit(out, a, b) with the indices of each term.
  template <class Visit> void for_each(Visit visit) const {
    for (int64_t out = 0, end = count(shape); out < end; ++out) {
      const int64_t batch = out / columns_ / rows_;
      const int64_t a = (a_matrices_[batch] * rows_ + out / columns_ % rows_) * width_;
      const int64_t b = b_matrices_[batch] * width_ * columns_ + out % columns_;
      for (int64_t k = 0; k < width_; ++k) visit(out, a + k, b + k * columns_);
    }
  }

  Shape shape;

 private:
  int64_t rows_;
  int64_t width_;
  int64_t columns_;
  Indices a_matrices_;
  Indices b_matrices_;
};

tops_dtype result_type(const Problem& problem) {
  tops_dtype type = problem.dtype(TOPS_DTYPE_NONE);
  if (type == TOPS_DTYPE_NONE) {
    type = promote(problem.inputs[kA].dtype, problem.inputs[kB].dtype);
    if (is_integer(type) && size_of(type) < 4) type = TOPS_INT32;
  }
  for (const Array& input : problem.inputs) {
    if (input.dtype == TOPS_BOOL || (is_float(input.dtype) && !is_float(type)))
      throw Refusal{"a type does not fit"};
  }
  return type;
}

Exacts matmul(const Problem& problem) {
  const tops_dtype type = result_type(problem);
  const Terms terms(problem);
  const Reals& a = problem.inputs[kA].values;
  const Reals& b = problem.inputs[kB].values;
  const Array& added = problem.input(kBias);
  Reals bias;
  for (const int64_t at : broadcast_indices(added.shape, terms.shape))
    bias.push_back(added ? added.values[at] : 0);
  if (is_float(type)) {
    std::vector<Sum> sums(bias.size());
    terms.for_each([&](int64_t out, int64_t i, int64_t j) { sums[out].add(a[i] * b[j]); });
    for (size_t out = 0; out < sums.size(); ++out) sums[out].add(bias[out]);
    return {totals(type, terms.shape, sums)};
  }
  std::vector<Bits> sums(bias.size());
  terms.for_each(
      [&](int64_t out, int64_t i, int64_t j) { sums[out] += twos_complement(a[i]) * twos_complement(b[j]); });
  Exact exact{type, terms.shape};
  for (size_t out = 0; out < sums.size(); ++out)
    exact.values.push_back(decode(type, sums[out] + twos_complement(bias[out])));
  return {exact};
}

Exacts matmul_backward(const Problem& problem, const Array& grad) {
  GradientSums sums(problem);
  Terms(problem).for_each([&](int64_t out, int64_t i, int64_t j) {
    sums[kA][i].add(grad.values[out] * problem.inputs[kB].values[j]);
    sums[kB][j].add(grad.values[out] * problem.inputs[kA].values[i]);
  });
  if (!problem.input(kBias)) return sums.totals(0);
  const Indices indices = broadcast_indices(problem.inputs[kBias].shape, grad.shape);
  for (size_t out = 0; out < indices.size(); ++out) sums[kBias][indices[out]].add(grad.values[out]);
  return sums.totals(bit(kBias));
}

struct Factors {
  Shape a;
  Shape b;
};

Problem product_of(tops_dtype a_type, tops_dtype b_type, const Factors& shapes, Random& random) {
  const bool is_whole = !is_float(a_type) && !is_float(b_type);
  const Values values = is_whole ? Values::Special : Values::Ordinary;
  Problem problem{.inputs = {random.array(a_type, shapes.a, values), random.array(b_type, shapes.b, values)},
                  .all_layouts = count(shapes.a) + count(shapes.b) < 5000};
  if (random.below(6) == 0)
    problem.attrs.push_back(dtype_attr("dtype", is_whole ? TOPS_INT64 : random.pick(kFloatTypes)));
  if (shapes.a.size() < 2 || shapes.b.size() < 2 || shapes.a.back() != shapes.b.end()[-2]) return problem;

  const Shape shape = Terms(problem).shape;
  const int64_t bias = random.below(6);
  if (bias < 2) {
    problem.inputs.push_back(
        random.array(is_float(a_type) ? a_type : b_type, bias == 0 ? shape : Shape{shape.back()}, values));
  } else {
    problem.batches = {{bit(kA), shapes.a.size() - 2, shape.size() - 2},
                       {bit(kB), shapes.b.size() - 1, shape.size() - 1}};
  }
  return problem;
}

void add_matmul_problems(Plan& plan) {
  const std::vector<Factors> small = {{{}, {3}},
                                      {{3, 4}, {5, 2}},
                                      {{0, 3}, {3, 2}},
                                      {{3, 0}, {0, 2}},
                                      {{0, 2, 3}, {3, 4}},
                                      {{2, 2, 3}, {2, 3, 0}},
                                      {{67}, {67}},
                                      {{19}, {2, 19, 35}},
                                      {{2, 35, 19}, {19}},
                                      {{1, 70}, {70, 37}},
                                      {{13, 9}, {9, 67}},
                                      {{7, 131}, {131, 3}},
                                      {{3, 5, 8}, {8, 20}},
                                      {{6, 4}, {3, 4, 17}},
                                      {{2, 1, 7, 5}, {3, 5, 18}},
                                      {{3, 2, 12}, {3, 12, 4}},
                                      {{2, 9, 1}, {1, 19}}};
  const std::vector<Factors> big = {{{131, 67}, {67, 139}},     {{3, 1100}, {1100, 197}},
                                    {{41, 1056}, {1056, 70}},   {{5, 33, 64}, {5, 64, 128}},
                                    {{401, 33}, {33, 131}},     {{2, 70001}, {70001, 2}},
                                    {{2, 2, 70}, {2, 70, 1301}}};
  const auto make = [](tops_dtype a_type, tops_dtype b_type, const Factors& shapes) {
    return [=](Random& random) { return product_of(a_type, b_type, shapes, random); };
  };
  for (const Factors& shapes : small) {
    for (const tops_dtype type : kFloatTypes)
      plan.add(make(type, type, shapes), type == TOPS_FLOAT32 ? 1 : 2);
    plan.add(make(TOPS_INT8, TOPS_INT8, shapes), 2);
  }
  for (const tops_dtype a_type : kAllTypes) {
    for (const tops_dtype b_type : kAllTypes)
      plan.add(make(a_type, b_type, {{7, 19}, {19, 18}}), a_type == b_type ? 1 : 4);
  }
  for (const Factors& shapes : big) {
    plan.add_big(make(TOPS_FLOAT32, TOPS_FLOAT32, shapes));
    for (const tops_dtype type : {TOPS_BFLOAT16, TOPS_FLOAT16})
      plan.add_big(make(TOPS_FLOAT32, type, shapes), 3);
    for (const tops_dtype type : {TOPS_BFLOAT16, TOPS_FLOAT64, TOPS_INT8})
      plan.add_big(make(type, type, shapes), 3);
  }
  plan.always(make(TOPS_FLOAT32, TOPS_BFLOAT16, {{9, 96}, {96, 70}}));
  plan.always([](Random& random) {
    Problem problem{.gradients = Gradients::Differences};
    for (const Shape& shape : {Shape{2, 1, 3, 4}, Shape{2, 4, 2}, Shape{3, 1}})
      problem.inputs.push_back(random.array(TOPS_FLOAT64, shape, Values::Ordinary));
    return problem;
  });
}

// Calls visit(out, x, y, sign) with the indices of each term of the products, and returns their shape.
template <class Visit> Shape for_each_complex_term(const Problem& problem, Visit visit) {
  const Shape& x = problem.inputs[0].shape;
  const Shape& y = problem.inputs[1].shape;
  Shape shape = broadcast(x, y);
  const Indices xs = broadcast_indices(x, shape);
  const Indices ys = broadcast_indices(y, shape);
  for (size_t at = 0; at < xs.size(); at += 2) {
    for (const size_t i : {0, 1}) {
      for (const size_t j : {0, 1}) visit(at + (i + j) % 2, xs[at + i], ys[at + j], i + j == 2 ? -1 : 1);
    }
  }
  return shape;
}

Exacts complex_multiply(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Array& y = problem.inputs[1];
  for (const Array& z : problem.inputs) {
    if (!is_float(z.dtype) || z.shape.empty() || z.shape.back() % 2 != 0)
      throw Refusal{"an operand is not pairs of floats"};
  }
  std::vector<Sum> sums(count(broadcast(x.shape, y.shape)));
  const Shape shape = for_each_complex_term(problem, [&](size_t out, int64_t i, int64_t j, Real sign) {
    sums[out].add(sign * x.values[i] * y.values[j]);
  });
  return {totals(promote(x.dtype, y.dtype), shape, sums)};
}

Exacts complex_backward(const Problem& problem, const Array& grad) {
  GradientSums sums(problem);
  for_each_complex_term(problem, [&](size_t out, int64_t i, int64_t j, Real sign) {
    sums[0][i].add(sign * grad.values[out] * problem.inputs[1].values[j]);
    sums[1][j].add(sign * grad.values[out] * problem.inputs[0].values[i]);
  });
  Exacts gradients = sums.totals(0);
  for (Exact& gradient : gradients) gradient.summed = gradient.values.size() < grad.values.size();
  return gradients;
}

void add_complex_problems(Plan& plan) {
  const auto make = [](tops_dtype x_type, tops_dtype y_type, const Factors& shapes) {
    return [=](Random& random) {
      return Problem{.inputs = {random.array(x_type, shapes.a, Values::Ordinary),
                                random.array(y_type, shapes.b, Values::Ordinary)},
                     .gradients = count(shapes.a) == 12 ? Gradients::Differences : Gradients::Analytic,
                     .all_layouts = true};
    };
  };
  const std::vector<Factors> all = {
      {{0}, {0}}, {{4}, {1}}, {{3}, {3}}, {{134}, {134}}, {{5, 1, 18}, {3, 18}}, {{2}, {37, 2}}};
  for (const Factors& shapes : all) {
    for (const tops_dtype x_type : kFloatTypes) {
      for (const tops_dtype y_type : kFloatTypes)
        plan.add(make(x_type, y_type, shapes), x_type == y_type ? 1 : 3);
    }
  }
  plan.add(make(TOPS_FLOAT32, TOPS_INT32, {{4}, {4}}));
  plan.always(make(TOPS_FLOAT32, TOPS_FLOAT32, {{3, 38}, {38}}));
  plan.always(make(TOPS_FLOAT64, TOPS_FLOAT64, {{3, 4}, {4}}));
}

}  // namespace

void add_products(References& references) {
  add_reference(references, "matmul", add_matmul_problems, matmul, matmul_backward);
  add_reference(references, "complex_multiply", add_complex_problems, complex_multiply, complex_backward);
}

}  // namespace tops::conformance
