// The loops of binary_cross_entropy with its fourth input, pos_weights.
#include "backends/cpu/elementwise/bound_loop.h"
#include "backends/cpu/elementwise/elementwise.h"

namespace tops::cpu {
namespace {

template <int Slot> struct WeightedKernel {
  template <class V> static auto bind(const double* attrs) {
    return [logits = static_cast<int>(attrs[0]), pos_weight = V(attrs[1])](auto... inputs) {
      using Loss = formula::WithPositiveWeights;
      if constexpr (Slot == kPositiveWeights) {
        return Loss::backward_fourth<V>(inputs..., logits, pos_weight);
      } else {
        return FormulaKernel<Loss, Slot>::template apply<V>(inputs..., logits, pos_weight);
      }
    };
  }
};

// Forward, and then for each gradient.
template <class T>
constexpr std::array kLoops = {
    formula_loop<WeightedKernel<kForward>, T, 4>(), formula_loop<WeightedKernel<0>, T, 5>(),
    formula_loop<WeightedKernel<1>, T, 4>(), formula_loop<WeightedKernel<2>, T, 4>(),
    formula_loop<WeightedKernel<3>, T, 4>()};

}  // namespace

BoundLoop select_weighted_loop(const FormulaCall& formula, int slot) {
  BoundLoop bound = {
      (formula.type == TOPS_FLOAT64 ? kLoops<double> : kLoops<float>)[slot + 1], {}, formula.attrs};
  bound.loop.is_costly = true;
  std::ranges::copy(formula.inputs(), bound.operands.begin());
  return bound;
}

}  // namespace tops::cpu
