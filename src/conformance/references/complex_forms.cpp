// Reductions, moves and products of complex numbers. Most are defined by the op's real reference, on the
// parts or on the magnitudes, and take their shapes and attributes from a sample of its problems. So this
// family comes after those in families.cpp.
#include <algorithm>
#include <bit>
#include <string_view>

#include "conformance/references/axes.h"
#include "conformance/references/complex_numbers.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

// `array` with one real number for each element.
template <class Take> Array real_array(const Array& array, Take take) {
  if (!is_complex(array.dtype)) return array;
  Array real = {part_type(array.dtype), array.shape, {}, {}, array.is_scalar, array.repeated};
  for (int64_t i = 0; i < count(array.shape); ++i) {
    real.values.push_back(take(complex_at(array, i)));
    real.bits.push_back(encode(real.dtype, real.values.back()));
  }
  return real;
}

Array part_of(const Array& array, int part) {
  return real_array(array, [part](ComplexNumber z) { return part == 0 ? z.real() : z.imag(); });
}

Problem part_of(Problem problem, int part) {
  for (Array& input : problem.inputs) input = part_of(input, part);
  problem.output.dtype = part_type(problem.output.dtype);
  return problem;
}

// Adds `sign` times a real result to one part of a complex one.
void add_to_part(Exact& whole, int part, const Exact& term, Real sign = 1) {
  if (!whole) {
    // Adding to -0 changes no number, not even a zero.
    whole = {complex_type(term.dtype), term.shape, Reals(2 * term.values.size(), -0.0L),
             Reals(2 * term.values.size())};
    whole.signed_zeros = term.signed_zeros;
    whole.summed = term.summed;
  }
  for (size_t i = 0; i < term.values.size(); ++i) {
    whole.values[2 * i + part] += sign * term.values[i];
    whole.scales[2 * i + part] += term.scales.empty() ? std::abs(term.values[i]) : term.scales[i];
  }
}

class FromReal : public Reference {
 public:
  FromReal(const References& references, const char* op, Values values = Values::Ordinary)
      : Reference(op), values_(values) {
    real_ = std::ranges::find_if(references, [&](const auto& each) {
              return each->op() == std::string_view(op);
            })->get();
  }

  void add_problems(Plan& plan) const override {
    constexpr int kAlways = 3;
    int made = 0;
    Plan sample(plan.op(), false, 1, [&](const Problem& problem, int64_t, Random&) {
      if (std::ranges::any_of(problem.inputs,
                              [](const Array& input) { return input.values.size() > kLarge; }))
        return;
      const auto make = [&](Random& random) { return made_complex(plan.op(), problem, random); };
      problem.gradients == Gradients::Differences&& made++ < kAlways ? plan.always(make) : plan.add(make);
    });
    real_->add_problems(sample);
  }

 protected:
  const Reference* real_;

 private:
  static constexpr size_t kLarge = 20000;

  Problem made_complex(const tops_op* op, Problem problem, Random& random) const {
    const bool is_wide = problem.gradients == Gradients::Differences || random.below(2) == 0;
    const tops_dtype type = is_wide ? TOPS_COMPLEX128 : TOPS_COMPLEX64;
    for (int32_t slot = 0; slot < std::ssize(problem.inputs); ++slot) {
      Array& input = problem.inputs[slot];
      const std::string_view name = input_slot(op, slot)->name;
      if (!input || name == "indices" || name == "repeats") continue;
      input = input.is_scalar ? complex_scalar(1.5, -0.25) : random.array(type, input.shape, values_);
    }
    std::erase_if(problem.attrs, [](const Attr& attr) { return attr.type == TOPS_ATTR_DTYPE; });
    if (problem.output) problem.output.dtype = type;
    problem.all_layouts = true;
    return problem;
  }

  Values values_;
};

// An op that treats both parts alike.
class OnParts final : public FromReal {
 public:
  using FromReal::FromReal;

  Exacts forward(const Problem& problem) const override {
    Exact out;
    for (const int part : {0, 1}) add_to_part(out, part, real_->forward(part_of(problem, part))[0]);
    return {out};
  }

  Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const override {
    Exacts gradients(problem.inputs.size());
    for (const int part : {0, 1}) {
      const Exacts terms =
          real_->backward(part_of(problem, part), {part_of(outputs[0], part)}, {part_of(grads[0], part)});
      for (size_t slot = 0; slot < terms.size(); ++slot) add_to_part(gradients[slot], part, terms[slot]);
    }
    return gradients;
  }
};

// An op that sees only how large its input's elements are.
class OnMagnitudes final : public FromReal {
 public:
  using FromReal::FromReal;

  Exacts forward(const Problem& problem) const override { return real_->forward(magnitudes(problem)); }

  Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const override {
    const Array& x = problem.inputs[0];
    const Exact by_size = real_->backward(magnitudes(problem), outputs, grads)[0];
    Exact gradient{x.dtype, x.shape};
    for (int64_t i = 0; i < count(x.shape); ++i) {
      const ComplexNumber z = complex_at(x, i);
      const Real scale =
          std::max(std::abs(by_size.values[i]), by_size.scales.empty() ? 0 : by_size.scales[i]);
      append_complex(gradient, by_size.values[i] * z / std::abs(z), scale, 0);
    }
    return {gradient};
  }

 private:
  static Problem magnitudes(Problem problem) {
    problem.inputs[0] = real_array(problem.inputs[0], [](ComplexNumber z) { return std::abs(z); });
    return problem;
  }
};

// The four real products of the factors' parts. The bias joins the two with the real part of a.
class ComplexMatmul final : public FromReal {
 public:
  using FromReal::FromReal;

  Exacts forward(const Problem& problem) const override {
    Exact out;
    for_each_product(problem, [&](const Problem& real, int of_a, int of_b, Real sign) {
      add_to_part(out, of_a ^ of_b, real_->forward(real)[0], sign);
    });
    return {out};
  }

  Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const override {
    Exacts gradients(problem.inputs.size());
    for_each_product(problem, [&](const Problem& real, int of_a, int of_b, Real sign) {
      const Exacts terms = real_->backward(real, {part_of(outputs[0], 0)}, {part_of(grads[0], of_a ^ of_b)});
      for (size_t slot = 0; slot < real.inputs.size(); ++slot) {
        if (real.inputs[slot]) add_to_part(gradients[slot], slot == 0 ? of_a : of_b, terms[slot], sign);
      }
    });
    return gradients;
  }

 private:
  template <class Visit> static void for_each_product(const Problem& problem, Visit visit) {
    for (const int of_a : {0, 1}) {
      for (const int of_b : {0, 1}) {
        Problem real = part_of(problem, of_b);
        real.inputs[0] = part_of(problem.inputs[0], of_a);
        if (of_a == 1) real.inputs.resize(2);
        visit(real, of_a, of_b, of_a == 1 && of_b == 1 ? -1 : 1);
      }
    }
  }
};

// prod, or cumulative_prod. Each result is the product of the first few elements of a slice.
class ComplexProduct final : public Reference {
 public:
  ComplexProduct(const char* op, bool is_running) : Reference(op), is_running_(is_running) {}

  void add_problems(Plan& plan) const override {
    const std::vector<Line> lines = {{{0}, 0},    {{1}, 0},     {{37}, 0},     {{3, 50}, 1},  {{3, 0}, 1},
                                     {{0, 3}, 1}, {{6, 70}, 0}, {{5, 16}, -1}, {{2, 7, 3}, 1}};
    for (const tops_dtype type : kComplexTypes) {
      for (const Values values : {Values::Ordinary, Values::Grid}) {
        for (const Line& line : lines)
          plan.add([&](Random& random) { return pose(type, line, values, random); });
      }
      plan.always([&](Random& random) {
        Problem problem = pose(type, {{3, 6}, 1}, Values::Grid, random);
        problem.gradients = Gradients::Differences;
        return problem;
      });
    }
  }

  Exacts forward(const Problem& problem) const override {
    const Array& x = problem.inputs[0];
    Exact out{x.dtype, result_shape(problem)};
    for (const Indices& factors : factors_of(problem)) {
      const ComplexNumber value = product(x, factors, -1);
      append_complex(out, value, 2 * std::abs(value) * std::ssize(factors), 0);
    }
    return {out};
  }

  Exacts backward(const Problem& problem, const Arrays& /*outputs*/, const Arrays& grads) const override {
    const Array& x = problem.inputs[0];
    std::vector<Sum> sums(x.values.size());
    int64_t result = 0;
    for (const Indices& factors : factors_of(problem)) {
      const ComplexNumber g = complex_at(grads[0], result++);
      for (const int64_t at : factors) {
        const ComplexNumber term = g * std::conj(product(x, factors, at));
        sums[2 * at].add(term.real(), 2 * std::abs(term) * std::ssize(factors));
        sums[2 * at + 1].add(term.imag(), 2 * std::abs(term) * std::ssize(factors));
      }
    }
    return {totals(x.dtype, x.shape, sums)};
  }

 private:
  Problem pose(tops_dtype type, const Line& line, Values values, Random& random) const {
    Problem problem{.inputs = {random.array(type, line.shape, values)}, .all_layouts = true};
    problem.attrs = {is_running_ ? int_attr("axis", line.axis) : list_attr("axes", {line.axis}),
                     bool_attr(is_running_ ? "include_initial" : "keepdims", random.below(2) == 0)};
    if (line.axis != 0) problem.batches = {Batch()};
    return problem;
  }

  static size_t axis_in(const Problem& problem) { return std::countr_zero(reduced_axes(problem)); }

  Shape result_shape(const Problem& problem) const {
    Shape shape = problem.inputs[0].shape;
    if (!is_running_) return reduced_shape(shape, reduced_axes(problem), problem.integer("keepdims", 0) != 0);
    shape[axis_in(problem)] += problem.integer("include_initial", 0);
    return shape;
  }

  // For each result, the indices of its factors.
  std::vector<Indices> factors_of(const Problem& problem) const {
    const Array& x = problem.inputs[0];
    const uint64_t axes = reduced_axes(problem);
    const Slices slices(x, x.shape, axes);
    const Shape results = is_running_ ? result_shape(problem) : reduced_shape(x.shape, axes, true);
    const Indices owners = broadcast_indices(reduced_shape(x.shape, axes, true), results);
    std::vector<Indices> all;
    for (int64_t index = 0; index < count(results); ++index) {
      const int64_t length =
          is_running_ ? unravel(results, index)[axis_in(problem)] + 1 - problem.integer("include_initial", 0)
                      : slices.width;
      const auto first = slices.indices.begin() + owners[index] * slices.width;
      all.emplace_back(first, first + length);
    }
    return all;
  }

  static ComplexNumber product(const Array& x, const Indices& factors, int64_t left_out) {
    ComplexNumber value = 1;
    for (const int64_t at : factors) value *= at != left_out ? complex_at(x, at) : 1;
    return value;
  }

  bool is_running_;
};

}  // namespace

void add_complex_forms(References& references) {
  for (const char* op :
       {"sum", "mean", "cumulative_sum", "take", "take_along_axis", "scatter", "scatter_add", "concat",
        "tile", "repeat", "repeat_interleave", "roll", "pad", "tril", "triu", "full"})
    references.push_back(std::make_unique<OnParts>(references, op));
  for (const char* op : {"any", "all", "count_nonzero", "nonzero"})
    references.push_back(std::make_unique<OnMagnitudes>(references, op, Values::Grid));
  references.push_back(std::make_unique<OnMagnitudes>(references, "vector_norm"));
  references.push_back(std::make_unique<ComplexMatmul>(references, "matmul"));
  references.push_back(std::make_unique<ComplexProduct>("prod", false));
  references.push_back(std::make_unique<ComplexProduct>("cumulative_prod", true));
}

}  // namespace tops::conformance
