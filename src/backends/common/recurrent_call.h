// All of lstm and gru but the loop over the steps: the input's product before it, and the gradients of the
// weights after it. formula/recurrent.h explains the arrays and the stages. Include it before this.
//
// A backend supplies that loop:
//
//   void run_steps(Call call, const RecurrentCall& problem, const RecurrentPass& pass);
//   void forward(Call call) { RecurrentCall(call).forward(run_steps); }
#pragma once

#include <limits>

#include "backends/common/sequence_call.h"

namespace tops {

// A product by the rows of weight_hh that belong to some gates, and then a stage of the cell.
struct CellPhase {
  formula::CellStage stage;
  int first_gate;
  int gates;
};

struct RecurrentPass {
  // Backward, the factors are a row of gradients for each gate, the weights are not transposed, and the first
  // phase of all has no product. A last product, by the first phase's weights, ends the pass.
  bool is_backward() const { return phases[0].stage >= formula::kLstmGradient; }

  std::span<const CellPhase> phases;
  bool saves;
};

class RecurrentCall : public RecurrentLayout {
 public:
  using Loop = void (*)(Call, const RecurrentCall&, const RecurrentPass&);

  // An array's parts are `units` elements apart.
  struct Array {
    const tops_operand* memory = nullptr;
    int64_t sample_stride = 0;
    int64_t step_stride = 0;
  };

  explicit RecurrentCall(Call call)
      : RecurrentLayout(call),
        type(working_float(call)),
        limit(call.attr("clip").real > 0 ? call.attr("clip").real : std::numeric_limits<double>::infinity()),
        has_peephole(is_lstm && call.input(kPeephole) != nullptr),
        lengths(sample_lengths(call, kLengths, batch)),
        call_(call),
        is_reversed_(call.flag("reverse")) {
    arrays[formula::kGateSums] = for_each_step(gates);
    arrays[formula::kCellStates] = {call.temporary(type, {batch, 2, units}), 2 * units};
    arrays[formula::kCellBiases] = {call.temporary(type, {gates + (has_peephole ? 3 : 0), units})};
    copy_or_clear(call, call.input(kBiasHh), *flat(*arrays[formula::kCellBiases].memory, 0, gates).operand());
    if (has_peephole)
      call.run("cast", {call.input(kPeephole)},
               flat(*arrays[formula::kCellBiases].memory, gates, 3).operand());
  }

  void forward(Loop loop) {
    const RowMajorResult out(call_, call_.output(), type, {batch, steps, units});
    arrays[formula::kCellOutput] = {&*out, steps * units, units};
    run_forward(loop, x_rows(), false);
    out.deliver();
    for (int n = 0; n < state_count(); ++n) deliver_state(n, call_.output(kNewHidden + n));
  }

  [[gnu::cold]] void backward(Loop loop) {
    using namespace formula;
    static constexpr std::array kLstm = {CellPhase{kLstmGradient, 0, 4}};
    static constexpr std::array kGru = {CellPhase{kGruGradient, 0, 3}};
    static constexpr std::array kResetFirst = {CellPhase{kCandidateGradient, 0, 2},
                                               CellPhase{kResetGradient, 2, 1}};
    arrays[kCellHistory] = for_each_step(has_peephole ? 3 : 2);
    arrays[kCellOutput] = {&row_major_as(call_, *call_.output_grad(), type), steps * units, units};
    const tops_operand* is_within = lengths != nullptr && batch * steps > 0 ? steps_within() : nullptr;
    const View x = is_within != nullptr ? masked(x_rows(), *is_within) : x_rows();
    run_forward(loop, x, true);
    for (int n = 0; n < state_count(); ++n)
      copy_or_clear(call_, call_.output_grad(kNewHidden + n), *state(n).operand());
    run(loop, {is_lstm ? Phases(kLstm) : resets_first ? Phases(kResetFirst) : Phases(kGru), false});
    for (int n = 0; n < state_count(); ++n) deliver_state(n, call_.input_grad(kHidden + n));
    // Both weights' products read this along its rows, so it is transposed once for them.
    View by_gate = columns(kGateSums, 0, gates).transpose(0, 1);
    if (call_.input_grad(kWeightIh) != nullptr || call_.input_grad(kWeightHh) != nullptr)
      by_gate = View(row_major_as(call_, *by_gate.operand(), type));
    write_input_gradients(x, by_gate, is_within);
    write_hidden_gradients(by_gate);
  }

  // The step that a pass runs as its n-th. It is outside the sequence if n is.
  int64_t step_at(const RecurrentPass& pass, int64_t n) const {
    return is_reversed_ != pass.is_backward() ? steps - 1 - n : n;
  }
  View weights_of(const CellPhase& phase) const {
    return View(*call_.input(kWeightHh)).slice(0, phase.first_gate * units, phase.gates * units);
  }
  // h or c: [batch, units].
  [[gnu::noinline]] View state(int n) const {
    return View(*arrays[formula::kCellStates].memory).slice(1, n, 1).erase(1);
  }

  tops_dtype type;
  double limit;
  bool has_peephole;
  const tops_operand* lengths;
  std::array<Array, formula::kCellArrays> arrays;  // the products and the factors are the loop's own

 private:
  // This runs once for a call, and is compiled for every tier, so it is kept small.
  using Phases = std::span<const CellPhase>;

  int state_count() const { return is_lstm ? 2 : 1; }

  // The samples of a step lie together, since the loop reads them together.
  [[gnu::noinline]] Array for_each_step(int64_t parts) const {
    return {call_.temporary(type, {steps * batch, parts * units}), parts * units, batch * parts * units};
  }
  [[gnu::noinline]] View columns(formula::CellArray array, int64_t first, int64_t parts) const {
    return View(*arrays[array].memory).slice(1, first * units, parts * units);
  }
  [[gnu::noinline]] View flat(const tops_operand& x, int64_t first, int64_t parts) const {
    View view(x);
    view.shape = {(first + parts) * units};
    view.strides = {1};
    return view.slice(0, first * units, parts * units);
  }

  // A row-major [steps, batch, n] as [steps * batch, n].
  [[gnu::noinline]] static View as_rows(const tops_operand& x) {
    View rows(x);
    rows.shape = {x.shape[0] * x.shape[1], x.shape[2]};
    rows.strides = {x.shape[2], 1};
    return rows;
  }
  View x_rows() const {
    View x = View(*call_.input(kX)).transpose(0, 1);
    return as_rows(row_major_as(call_, *x.operand(), type));
  }

  // Whether each step of each sample is within its length: [steps, batch, 1].
  [[gnu::cold]] const tops_operand* steps_within() const {
    const tops_operand end = scalar_operand(steps);
    const tops_operand* numbers = call_.temporary(TOPS_INT64, {steps});
    const tops_operand* is_within = call_.temporary(TOPS_BOOL, {steps, batch, 1});
    call_.run("arange", {&end}, numbers);
    call_.run(
        "less",
        {View(*numbers).insert(1).insert(1).operand(), broadcast_view(*lengths, {batch}).insert(1).operand()},
        is_within);
    return is_within;
  }
  // A gradient of 0 would not cancel a NaN.
  [[gnu::cold]] View masked(View rows, const tops_operand& is_within) const {
    View result(*call_.temporary(type, rows.shape));
    call_.run("where", {as_rows(is_within).operand(), rows.operand(), constant<0>()}, result.operand());
    return result;
  }

  [[gnu::noinline]] void multiply(View a, View b, View to, const tops_operand* bias = nullptr) const {
    call_.run("matmul", {a.operand(), b.operand(), bias}, to.operand(), {dtype_attr(to.operand()->dtype)});
  }
  // The sum of the rows.
  [[gnu::noinline]] void sum_rows(View x, View to) const { sum_to(call_, *x.operand(), *to.operand()); }

  void run(Loop loop, const RecurrentPass& pass) const {
    if (batch > 0 && steps > 0 && units > 0) loop(call_, *this, pass);
  }

  [[gnu::noinline]] void run_forward(Loop loop, const View& x, bool saves) const {
    using namespace formula;
    static constexpr std::array kLstm = {CellPhase{kLstmStep, 0, 4}};
    static constexpr std::array kGru = {CellPhase{kGruStep, 0, 3}};
    static constexpr std::array kResetFirst = {CellPhase{kResetStep, 0, 2}, CellPhase{kCandidateStep, 2, 1}};
    multiply(x, View(*call_.input(kWeightIh)).transpose(0, 1), columns(kGateSums, 0, gates),
             call_.input(kBiasIh));
    for (int n = 0; n < state_count(); ++n)
      copy_or_clear(call_, call_.input(kHidden + n), *state(n).operand());
    run(loop, {is_lstm ? Phases(kLstm) : resets_first ? Phases(kResetFirst) : Phases(kGru), saves});
  }

  [[gnu::noinline]] void deliver_state(int n, const tops_operand* to) const {
    if (to != nullptr) call_.run("cast", {state(n).operand()}, to);
  }

  [[gnu::cold]] void write_input_gradients(const View& x, const View& by_gate,
                                           const tops_operand* is_within) const {
    const View grads = columns(formula::kGateSums, 0, gates);
    if (const tops_operand* to = call_.input_grad(kWeightIh)) multiply(by_gate, x, View(*to));
    if (const tops_operand* to = call_.input_grad(kBiasIh)) sum_rows(grads, View(*to));
    if (call_.input_grad(kX) == nullptr) return;
    View to = View(*call_.input_grad(kX)).transpose(0, 1);
    const RowMajorResult result(call_, to.operand(), type, to.shape);
    multiply(grads, View(*call_.input(kWeightIh)), as_rows(*result));
    if (is_within != nullptr) call_.run("where", {is_within, &*result, constant<0>()}, &*result);
    result.deliver();
  }

  [[gnu::cold]] void write_hidden_gradients(const View& by_gate) const {
    using namespace formula;
    const View old = columns(kCellHistory, kOldHidden, 1);
    const View kept = columns(kCellHistory, kKeptTerm, 1);
    const auto write = [&](int64_t first, int64_t parts, bool is_kept, const View& factors) {
      const auto part = [&](View whole) { return whole.slice(0, first * units, parts * units); };
      if (const tops_operand* to = call_.input_grad(kWeightHh))
        multiply(is_kept ? View(kept).transpose(0, 1) : part(by_gate), factors, part(View(*to)));
      if (const tops_operand* to = call_.input_grad(kBiasHh))
        sum_rows(is_kept ? kept : columns(kGateSums, first, parts), part(View(*to)));
    };
    write(0, is_lstm ? 4 : 2, false, old);
    if (!is_lstm) return write(2, 1, !resets_first, resets_first ? kept : old);
    if (call_.input_grad(kPeephole) == nullptr) return;
    View terms(*call_.temporary(type, old.shape));
    for (int n = 0; n < 3; ++n) {
      call_.run("multiply",
                {columns(kGateSums, n < 2 ? n : 3, 1).operand(),
                 columns(kCellHistory, n < 2 ? kKeptTerm : kNextCell, 1).operand()},
                terms.operand());
      sum_rows(terms, View(*call_.input_grad(kPeephole)).slice(0, n * units, units));
    }
  }

  Call call_;
  bool is_reversed_;
};

}  // namespace tops
