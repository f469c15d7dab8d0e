// Reductions of one operand.
#include "conformance/references/axes.h"
#include "conformance/references/families.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance {
namespace {

// Integers wrap, so they may be anything. Floats stay clear of overflow, where the order of the terms
// matters.
Values sum_values(tops_dtype type, Random& random) {
  if (!is_float(type)) return Values::Special;
  return random.below(4) == 0 ? Values::RareNan : Values::Ordinary;
}

class SumReference final : public Reference {
 public:
  SumReference() : Reference("sum") {}

  void add_problems(Plan& plan) const override {
    for (const tops_dtype type : kAllTypes) {
      add_shapes(plan, type);
      add_result_types(plan, type);
    }
    for (const Reduction& reduction : big_reductions()) add_long_sums(plan, reduction);
    plan.always([](Random& random) {
      const Reduction reduction{{3, 4, 5}, Shape{0, 2}};
      Problem problem =
          reduction_of(random.array(TOPS_FLOAT64, reduction.shape, Values::Ordinary), reduction, random);
      problem.gradients = Gradients::Differences;
      return problem;
    });
  }

  Exacts forward(const Problem& problem) const override {
    const Array& x = problem.inputs[0];
    const tops_dtype type = accumulated(problem);
    const Slices slices(x, x.shape, reduced_axes(problem));
    std::vector<Sum> sums(slices.number);
    std::vector<Bits> wrapped(slices.number);
    for (int64_t i = 0; i < std::ssize(slices.values); ++i) {
      const Real term = slices.values[i];
      if (is_float(type)) {
        sums[i / slices.width].add(term);
      } else {
        wrapped[i / slices.width] += is_float(x.dtype) ? encode(type, term) : twos_complement(term);
      }
    }
    const Shape shape = reduced_shape(x.shape, reduced_axes(problem), problem.integer("keepdims", 0) != 0);
    if (is_float(type)) return {totals(type, shape, sums)};
    return {{type, shape, from_bits(type, shape, wrapped).values}};
  }

  Exacts backward(const Problem& problem, const Arrays& /*outputs*/, const Arrays& grads) const override {
    const Array& x = problem.inputs[0];
    Array grad = grads[0];
    grad.shape = reduced_shape(x.shape, reduced_axes(problem), true);
    return {{x.dtype, x.shape, tiled(grad, x.shape).values}};
  }

 private:
  static void add_shapes(Plan& plan, tops_dtype type) {
    for (const Reduction& reduction : small_reductions()) {
      plan.add([&](Random& random) {
        Problem problem =
            reduction_of(random.array(type, reduction.shape, sum_values(type, random)), reduction, random);
        problem.all_layouts = true;
        return problem;
      });
    }
    for (const int64_t axis : {0, 1}) {
      plan.add([&](Random& random) {
        const Array x = expanded(random.array(type, {35}, Values::Ordinary), {9, 35});
        return reduction_of(x, {x.shape, Shape{axis}}, random);
      });
    }
  }

  static void add_result_types(Plan& plan, tops_dtype type) {
    for (const tops_dtype result : kAllTypes) {
      plan.add([&](Random& random) {
        const Values values = is_float(result) ? sum_values(type, random) : Values::Special;
        const Reduction reduction{{19, 35}, Shape{random.below(2)}};
        Problem problem = reduction_of(random.array(type, reduction.shape, values), reduction, random);
        problem.attrs.push_back(dtype_attr("dtype", result));
        return problem;
      });
    }
  }

  // Equal terms of one sign round the same way each time, which is the worst case for a running sum.
  static void add_long_sums(Plan& plan, const Reduction& reduction) {
    for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64}) {
      plan.add_big([&](Random& random) {
        return reduction_of(tiled(from_values(type, {}, {0.1L}), reduction.shape), reduction, random);
      });
    }
    for (const tops_dtype type : {TOPS_FLOAT32, TOPS_BFLOAT16, TOPS_INT8}) {
      plan.add_big([&](Random& random) {
        return reduction_of(random.array(type, reduction.shape, Values::Ordinary), reduction, random);
      });
    }
  }
};

}  // namespace

void add_reductions(References& references) { references.push_back(std::make_unique<SumReference>()); }

}  // namespace tops::conformance
