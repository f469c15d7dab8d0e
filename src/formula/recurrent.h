// The cells of lstm and gru. Needs activation.h and trigonometry.h.
//
// A step has one phase or two. In each, the backend multiplies the factors that the phase before left by some
// rows of weight_hh, and then runs one stage of the cell on every unit. A stage reaches its unit's entries in
// the arrays below through `get(array, part)` and `set(array, part, value)`.
#pragma once

namespace tops {
namespace formula {

enum CellArray {
  // For each step, a part for each gate. They hold the input's products at first, then the gates' arguments
  // if the cell saves, and after the backward stages the gradients of those.
  kGateSums,
  kCellOutput,    // for each step, the result, or its gradient
  kCellHistory,   // for each step, what the backward stages and the weights' gradients need
  kCellProducts,  // of this phase
  kCellFactors,   // of the next
  kCellStates,    // h and c, or their gradients
  kCellBiases,    // bias_hh, and then the peepholes
  kCellArrays
};

// The parts of kCellHistory. The second is lstm's c before the step, or a gru's b2 and later its gradient, or
// r h if the gru resets first. The last is c after the step, and is there only for peepholes.
enum { kOldHidden, kKeptTerm, kNextCell };

enum CellStage {
  kLstmStep,
  kGruStep,
  kResetStep,  // the two phases of a gru that resets first
  kCandidateStep,
  kLstmGradient,  // the backward stages start here
  kGruGradient,
  kCandidateGradient,
  kResetGradient,
  kFirstStateGradient  // after the steps, it only takes the last product
};

template <class V, class Unit> struct RecurrentCell {
  enum { kFirstPeephole = 4 };

  Unit unit;
  V limit;  // infinite, if nothing is clipped
  bool has_peephole;
  bool saves;      // for the backward stages
  bool is_active;  // whether the step is within the sample's length
  bool follows;    // in the backward pass, whether the step that was run before this one was

  void run(int stage) const {
    if (stage == kLstmStep || stage == kGruStep || stage == kResetStep || stage == kCandidateStep) {
      if (!is_active) return skip();
      if (saves) unit.set(kCellHistory, kOldHidden, unit.get(kCellStates, 0));
      if (stage == kLstmStep) lstm_step();
      if (stage == kGruStep) gru_step();
      if (stage == kResetStep) reset_step();
      if (stage == kCandidateStep) candidate_step();
      return;
    }
    V grad = unit.get(kCellStates, 0);
    if (stage == kResetGradient) return reset_gradient(grad);
    if (follows) grad = grad + unit.get(kCellProducts, 0);
    if (stage == kFirstStateGradient) return unit.set(kCellStates, 0, grad);
    if (!is_active) return skip_gradient(grad, stage == kLstmGradient ? 4 : 3);
    grad = grad + unit.get(kCellOutput, 0);
    if (stage == kLstmGradient) lstm_gradient(grad);
    if (stage == kGruGradient) gru_gradient(grad);
    if (stage == kCandidateGradient) candidate_gradient(grad);
  }

  V clipped(V sum) const { return at_most(at_least(sum, -limit), limit); }
  V gate(V sum) const { return Sigmoid::forward(clipped(sum)); }
  V candidate(V sum) const { return Tanh::forward(clipped(sum)); }
  V unless_clipped(V grad, V sum) const { return select(abs(sum) > limit, V(0), grad); }
  V sigmoid_gradient(V grad, V sum, V out) const { return unless_clipped(Sigmoid::backward(grad, out), sum); }
  V tanh_gradient(V grad, V sum, V out) const { return unless_clipped(Tanh::backward(grad, out), sum); }

  V hidden_term(int n, int part) const { return unit.get(kCellProducts, part) + unit.get(kCellBiases, n); }
  V sum_of(int n) const { return unit.get(kGateSums, n) + hidden_term(n, n); }
  V with_peephole(V sum, int n, V factor) const {
    if (!has_peephole) return sum;
    return fma(unit.get(kCellBiases, kFirstPeephole + n), factor, sum);
  }
  V saved(int n, V sum) const {
    if (saves) unit.set(kGateSums, n, sum);
    return sum;
  }

  void finish(V hidden) const {
    unit.set(kCellStates, 0, hidden);
    unit.set(kCellFactors, 0, hidden);
    if (!saves) unit.set(kCellOutput, 0, hidden);
  }
  void skip() const {
    unit.set(kCellFactors, 0, unit.get(kCellStates, 0));
    if (!saves) return unit.set(kCellOutput, 0, V(0));
    for (int n = 0; n < (has_peephole ? 3 : 2); ++n) unit.set(kCellHistory, n, V(0));
  }

  void lstm_step() const {
    const V old = unit.get(kCellStates, 1);
    const V input = gate(saved(0, with_peephole(sum_of(0), 0, old)));
    const V forget = gate(saved(1, with_peephole(sum_of(1), 1, old)));
    const V cell = fma(forget, old, input * candidate(saved(2, sum_of(2))));
    const V output = gate(saved(3, with_peephole(sum_of(3), 2, cell)));
    if (saves) unit.set(kCellHistory, kKeptTerm, old);
    if (saves && has_peephole) unit.set(kCellHistory, kNextCell, cell);
    unit.set(kCellStates, 1, cell);
    finish(output * Tanh::forward(cell));
  }

  void update(V update_sum, V candidate_sum) const {
    const V kept = gate(update_sum);
    finish(fma(kept, unit.get(kCellStates, 0), (1 - kept) * candidate(saved(2, candidate_sum))));
  }
  void gru_step() const {
    const V term = hidden_term(2, 2);
    if (saves) unit.set(kCellHistory, kKeptTerm, term);
    update(saved(1, sum_of(1)), fma(gate(saved(0, sum_of(0))), term, unit.get(kGateSums, 2)));
  }
  void reset_step() const {
    const V reset = gate(saved(0, sum_of(0))) * unit.get(kCellStates, 0);
    unit.set(kGateSums, 1, sum_of(1));
    if (saves) unit.set(kCellHistory, kKeptTerm, reset);
    unit.set(kCellFactors, 0, reset);
  }
  void candidate_step() const { update(unit.get(kGateSums, 1), unit.get(kGateSums, 2) + hidden_term(2, 0)); }

  void pass_on(int n, V grad) const {
    unit.set(kGateSums, n, grad);
    unit.set(kCellFactors, n, grad);
  }
  void skip_gradient(V grad, int gates) const {
    unit.set(kCellStates, 0, grad);
    for (int n = 0; n < gates; ++n) pass_on(n, V(0));
  }

  void lstm_gradient(V grad) const {
    const V sums[4] = {unit.get(kGateSums, 0), unit.get(kGateSums, 1), unit.get(kGateSums, 2),
                       unit.get(kGateSums, 3)};
    const V old = unit.get(kCellHistory, kKeptTerm);
    const V input = gate(sums[0]);
    const V forget = gate(sums[1]);
    const V added = candidate(sums[2]);
    const V output = gate(sums[3]);
    const V shown = Tanh::forward(fma(forget, old, input * added));
    const V by_output = sigmoid_gradient(grad * shown, sums[3], output);
    const V by_cell =
        with_peephole(unit.get(kCellStates, 1) + Tanh::backward(grad * output, shown), 2, by_output);
    const V by_input = sigmoid_gradient(by_cell * added, sums[0], input);
    const V by_forget = sigmoid_gradient(by_cell * old, sums[1], forget);
    pass_on(0, by_input);
    pass_on(1, by_forget);
    pass_on(2, tanh_gradient(by_cell * input, sums[2], added));
    pass_on(3, by_output);
    unit.set(kCellStates, 0, V(0));
    unit.set(kCellStates, 1, with_peephole(with_peephole(by_cell * forget, 0, by_input), 1, by_forget));
  }

  // Writes the gradients of the arguments of z and n, and gives the second.
  V update_gradient(V grad) const {
    const V update_sum = unit.get(kGateSums, 1);
    const V candidate_sum = unit.get(kGateSums, 2);
    const V kept = gate(update_sum);
    const V added = candidate(candidate_sum);
    const V by_candidate = tanh_gradient(grad * (1 - kept), candidate_sum, added);
    pass_on(1, sigmoid_gradient(grad * (unit.get(kCellHistory, kOldHidden) - added), update_sum, kept));
    unit.set(kGateSums, 2, by_candidate);
    unit.set(kCellStates, 0, grad * kept);
    return by_candidate;
  }
  // From the gradient of r times a term, writes that of r's argument, and gives the term's.
  V through_reset(V grad, V term) const {
    const V sum = unit.get(kGateSums, 0);
    const V reset = gate(sum);
    pass_on(0, sigmoid_gradient(grad * term, sum, reset));
    return grad * reset;
  }
  void gru_gradient(V grad) const {
    const V by_term = through_reset(update_gradient(grad), unit.get(kCellHistory, kKeptTerm));
    unit.set(kCellHistory, kKeptTerm, by_term);
    unit.set(kCellFactors, 2, by_term);
  }
  void candidate_gradient(V grad) const { unit.set(kCellFactors, 0, update_gradient(grad)); }
  void reset_gradient(V grad) const {
    unit.set(kCellFactors, 1, unit.get(kGateSums, 1));
    if (!is_active) return unit.set(kCellFactors, 0, V(0));
    unit.set(kCellStates, 0,
             grad + through_reset(unit.get(kCellProducts, 0), unit.get(kCellHistory, kOldHidden)));
  }
};

}  // namespace formula
}  // namespace tops
