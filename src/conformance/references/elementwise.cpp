#include "conformance/references/elementwise.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace tops::conformance {
namespace {

// A problem's operands, broadcast together.
class Points {
 public:
  Points(const Problem& problem, TypeRule rule) : point_{0, 0, 0, &problem, rule(problem)} {
    shape_ = problem.output.shape;
    for (const Array& input : problem.inputs) shape_ = broadcast(shape_, input.shape);
    for (size_t slot = 0; slot < problem.inputs.size(); ++slot) {
      if (problem.inputs[slot]) indices_[slot] = broadcast_indices(problem.inputs[slot].shape, shape_);
    }
  }

  tops_dtype result() const { return point_.typing.result; }
  const Shape& shape() const { return shape_; }
  int64_t index(size_t slot, size_t i) const { return indices_[slot][i]; }

  At at(size_t i) {
    point_.x = operand(0, i);
    point_.y = operand(1, i);
    point_.z = operand(2, i);
    return point_;
  }

 private:
  Real operand(size_t slot, size_t i) const {
    if (indices_[slot].empty()) return 0;
    const Array& input = point_.problem->inputs[slot];
    const Real value = input.values[indices_[slot][i]];
    const tops_dtype read_as = point_.typing.read_as[slot];
    return read_as == TOPS_DTYPE_NONE || read_as == input.dtype ? value : round_to(read_as, value);
  }

  Point point_;
  Shape shape_;
  std::array<Indices, kMaxOperands> indices_;
};

class Elementwise final : public Reference {
 public:
  Elementwise(Formula formula, int64_t share)
      : Reference(formula.op), formula_(std::move(formula)), share_(share) {}

  void add_problems(Plan& plan) const override {
    add_elementwise_problems(plan, formula_, share_);
    if (formula_.add_more_problems != nullptr) formula_.add_more_problems(plan, formula_.attrs);
  }

  Exacts forward(const Problem& problem) const override {
    Points points(problem, formula_.rule);
    Exacts outputs(1);
    Exact& out = outputs[0] = {points.result(), points.shape(), Reals(count(points.shape()))};
    out.signed_zeros = formula_.signed_zeros;
    for (size_t i = 0; i < out.values.size(); ++i) out.values[i] = value(points.at(i));
    for (size_t i = 0; formula_.value_scale != nullptr && i < out.values.size(); ++i)
      out.scales.push_back(formula_.value_scale(points.at(i)));
    return outputs;
  }

  Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const override {
    if (!formula_.derivatives) return {};
    Points points(problem, formula_.rule);
    const Reals& grad = grads[0].values;
    GradientSums sums(problem);
    for (size_t i = 0; i < grad.size(); ++i) {
      Point point = points.at(i);
      point.out = outputs[0].values[i];
      point.has_wide_gradient = grads[0].dtype == TOPS_FLOAT64;
      Derivatives derivatives = formula_.derivatives(point);
      // A function of one operand has no derivative where a number gives it no value. A NaN in a
      // storage type is only its overflow.
      if (problem.inputs.size() == 1 && !std::isnan(point.x) && std::isnan(formula_.value(point)) &&
          !is_storage(point.typing.result))
        derivatives[0] = kNan;
      for (size_t slot = 0; slot < problem.inputs.size(); ++slot) {
        if (sums[slot].empty()) continue;
        point.slot = slot;
        sums[slot][points.index(slot, i)].add(
            grad[i] * derivatives[slot], std::abs(grad[i]) * scale_of_derivative(point, derivatives[slot]));
      }
    }
    Exacts gradients = sums.totals(0);
    for (Exact& gradient : gradients) gradient.summed = gradient.values.size() < grad.size();
    return gradients;
  }

 private:
  Real scale_of_derivative(At point, Real derivative) const {
    const Real size =
        formula_.derivative_scale != nullptr ? formula_.derivative_scale(point) : std::abs(derivative);
    if (!formula_.approximates()) return size;
    // What is rounded to an infinity or flushed says nothing about its product with the gradient.
    const tops_dtype type = compute_type(point.typing.result);
    const Real least = ulp(type, 0) / ulp(type, 1);
    if (size > highest(type)) return kInf;
    return point.problem->flushes && derivative != 0 && std::abs(derivative) < least ? least / ulp(type, 1)
                                                                                     : size;
  }

  Real value(At point) const {
    const tops_dtype result = point.typing.result;
    if (!is_integer(result)) return formula_.value(point);
    if (formula_.wrapped == nullptr) return decode(result, twos_complement(formula_.value(point)));
    return decode(result, formula_.wrapped(twos_complement(point.x), twos_complement(point.y)));
  }

  Formula formula_;
  int64_t share_;
};

}  // namespace

Formula smooth_function(const char* op, Interval domain, Real (*value)(At), Derivatives (*derivatives)(At),
                        Attrs attrs) {
  return {.op = op,
          .rule = maths,
          .value = value,
          .derivatives = derivatives,
          .attrs = std::move(attrs),
          .domain = domain};
}

void add_formulas(References& references, const std::vector<Formula>& formulas) {
  for (const Formula& formula : formulas) {
    const int64_t variants = std::count_if(formulas.begin(), formulas.end(), [&](const Formula& other) {
      return std::string_view(other.op) == formula.op;
    });
    // Together they run each shared problem about twice.
    references.push_back(std::make_unique<Elementwise>(formula, (variants + 1) / 2));
  }
}

}  // namespace tops::conformance
