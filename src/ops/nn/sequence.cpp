// The ops that carry a state along a sequence: lstm, gru, causal_conv and gated_delta.
#include "ops/nn/geometry/sequence.h"

#include <cmath>

#include "ops/common.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

// `names` has one for each input. All but the lengths are floats.
void check_types(Call call, std::span<const char* const> names, int lengths, int64_t batch) {
  for (int slot = 0; slot < std::ssize(names); ++slot) {
    const tops_operand* x = call.input(slot);
    if (x == nullptr) continue;
    slot == lengths ? check_lengths(*x, batch) : require_float(*x, names[slot]);
  }
}

tops_dtype type_of_state(Call call, int slot, tops_dtype otherwise) {
  return call.input(slot) != nullptr ? call.input(slot)->dtype : otherwise;
}

// Kernels may hold it in float32.
void check_fits_float32(const char* name, double value) {
  if (value != 0 && !std::isnormal(static_cast<float>(value)))
    fail(TOPS_ERROR_ARGUMENT, name, " must be 0 or in the normal range of float32, but is ", value);
}

Slot lengths() {
  return Slot("lengths",
              "Integers that broadcast to [batch]: how many steps each sample has, clipped to [0, steps]. "
              "Later steps give zeros and have no effect, even if they hold NaN. Omitted: all.")
      .optional();
}

Slot new_state(const char* name, const char* doc, int replaced) {
  return Slot(name, doc).optional().differentiable().in_place(bit(replaced));
}

// Every gradient needs all the inputs, of which there are so many.
constexpr Needs all_of(int inputs) { return {.inputs = bit(inputs) - 1}; }

constexpr const char* kAtCarriedTerms =
    "Measured at the sum of the magnitudes of the terms, where a value that was itself computed counts with "
    "its own such sum, times the derivative by it. So the bound grows along a sequence as fast as an error "
    "in the state can. The state is not rounded to a 16-bit type between the steps of a call.";

void infer_recurrent(Call call) {
  using enum RecurrentLayout::Slot;
  constexpr std::array kNames = {"x",       "weight_ih", "weight_hh", "bias_ih", "bias_hh",
                                 "lengths", "hidden",    "cell",      "peephole"};
  const RecurrentLayout layout(call);
  check_types(call, std::span(kNames).first(layout.is_lstm ? kNames.size() : size_t{kCell}), kLengths,
              layout.batch);
  check_non_negative(call.attr("clip"));
  check_fits_float32("clip", call.attr("clip").real);
  const tops_dtype type = call.input(kX)->dtype;
  const Dims state = {layout.batch, layout.units};
  call.set_output(RecurrentLayout::kOut, type, {layout.batch, layout.steps, layout.units});
  call.set_output(RecurrentLayout::kNewHidden, type_of_state(call, kHidden, type), state);
  if (layout.is_lstm) call.set_output(RecurrentLayout::kNewCell, type_of_state(call, kCell, type), state);
}

// What lstm and gru have in common.
Op recurrent(const char* name, const char* doc, const char* weight_doc, Needs needs) {
  return {
      .name = name,
      .doc = doc,
      .inputs =
          {Slot("x", "[batch, steps, features]. If the steps come first, give a permuted view.")
               .gradient(needs),
           Slot("weight_ih", weight_doc).gradient(needs),
           Slot("weight_hh", "The same for the hidden state, with a column for each unit.").gradient(needs),
           Slot("bias_ih", "An entry for each row of weight_ih.").optional().gradient(needs),
           Slot("bias_hh", "An entry for each row of weight_hh.").optional().gradient(needs), lengths(),
           Slot("hidden", "[batch, units]: h before the first step. Omitted: zeros.")
               .optional()
               .gradient(needs)},
      .outputs = {output("[batch, steps, units], of x's type: h after each step."),
                  new_state("new_hidden",
                            "h after a sample's last step, of the type of hidden, or else of x.",
                            RecurrentLayout::kHidden)},
      .attrs = {flag("reverse",
                     "Whether each sample runs from its last step to its first. A bidirectional layer is "
                     "one call with this and one without."),
                real("clip", 0,
                     "If above 0, the argument of each gate's sigmoid or tanh is clipped to [-clip, clip], "
                     "as in ONNX.")},
      .bounds = {48, 48},
      .accuracy = concat(kAtCarriedTerms, " Past 2,048 units the bound grows in proportion.", kByVendor),
      .infer = entry<infer_recurrent>};
}

Op lstm() {
  constexpr Needs kAll = all_of(RecurrentLayout::kPeephole + 1);
  Op op = recurrent(
      "lstm",
      "One layer of long short-term memory, in one direction, as in PyTorch. At each step, weight_ih x + "
      "bias_ih + weight_hh h + bias_hh has four parts: i, f, g and o. The cell state c becomes sigmoid(f) c "
      "+ sigmoid(i) tanh(g), and the hidden state h becomes sigmoid(o) tanh(c).",
      "[4 * units, features]: the rows of i, f, g and o, in that order. ONNX's order is i, o, f, g.", kAll);
  op.inputs.push_back(
      Slot("cell", "[batch, units]: c before the first step. Omitted: zeros.").optional().gradient(kAll));
  op.inputs.push_back(Slot("peephole",
                           "[3 * units]: factors of c that are added to i, f and o, in that order. i and f "
                           "see the old c, and o the new.")
                          .optional()
                          .gradient(kAll));
  op.outputs.push_back(new_state("new_cell",
                                 "c after a sample's last step, of the type of cell, or else of x.",
                                 RecurrentLayout::kCell));
  return op;
}

Op gru() {
  Op op = recurrent(
      "gru",
      "One layer of gated recurrent units, in one direction, as in PyTorch. At each step, a = weight_ih x + "
      "bias_ih and b = weight_hh h + bias_hh each have three parts. They give r = sigmoid(a0 + b0), z = "
      "sigmoid(a1 + b1) and n = tanh(a2 + r b2), and the hidden state h becomes (1 - z) n + z h.",
      "[3 * units, features]: the rows of r, z and n, in that order. ONNX's order is z, r, n.",
      all_of(RecurrentLayout::kHidden + 1));
  op.attrs.push_back(flag("linear_before_reset",
                          "If not, b2 is computed from r h in place of h, and n = tanh(a2 + b2). That is "
                          "ONNX's default.",
                          true));
  return op;
}

void infer_causal_conv(Call call) {
  using enum CausalConvLayout::Slot;
  const CausalConvLayout layout(call);
  check_types(call, std::array{"x", "weight", "bias", "lengths", "state"}, kLengths, layout.batch);
  infer_like(call);
  call.set_output(CausalConvLayout::kNewState, type_of_state(call, kState, call.input(kX)->dtype),
                  {layout.batch, layout.history(), layout.channels});
}

Op causal_conv() {
  constexpr Needs kAll = all_of(CausalConvLayout::kState + 1);
  return {
      .name = "causal_conv",
      .doc =
          "A depthwise convolution that sees no later step, as in Mamba and Qwen3-Next: out[t] = bias + "
          "the sum over j of weight[:, j] x[t + j - (taps - 1)]. The steps before the first come from the "
          "state, so a sequence may be given in pieces.",
      .inputs = {Slot("x", "[batch, steps, channels]. If the channels come first, give a permuted view.")
                     .gradient(kAll),
                 Slot("weight", "[channels, taps].").gradient(kAll),
                 Slot("bias", "[channels].").optional().gradient(kAll), lengths(),
                 Slot("state",
                      "[batch, taps - 1, channels]: the steps before x, oldest first. Omitted: zeros.")
                     .optional()
                     .gradient(kAll)},
      .outputs = {output("Of x's shape and type."),
                  new_state("new_state",
                            "The last taps - 1 steps of the state followed by the sample. It has the type of "
                            "state, or else of x.",
                            CausalConvLayout::kState)},
      .attrs = {flag("silu", "Whether `silu` is applied to the result.")},
      .bounds = {16, 48},
      .accuracy =
          "Measured at the sum of the magnitudes of the terms, carried through silu by its derivatives. Past "
          "32 taps the bound grows in proportion. The gradients of weight and bias have the error of `sum` "
          "on top.",
      .infer = entry<infer_causal_conv>};
}

void infer_gated_delta(Call call) {
  using enum DeltaLayout::Slot;
  const DeltaLayout layout(call);
  check_types(call, std::array{"q", "k", "v", "log_decay", "beta", "lengths", "state"}, kLengths,
              layout.batch);
  check_fits_float32("scale", layout.scale);
  const tops_operand& v = *call.input(kV);
  call.set_output(DeltaLayout::kOut, v.dtype, shape_of(v));
  call.set_output(DeltaLayout::kNewState, type_of_state(call, kState, compute_float(v.dtype)),
                  layout.state_shape());
}

Op gated_delta() {
  constexpr Needs kAll = all_of(DeltaLayout::kState + 1);
  return {
      .name = "gated_delta",
      .doc =
          "The gated delta rule, the linear attention of Qwen3-Next. Each head keeps a matrix S. At each "
          "step S is multiplied by exp(log_decay), and then gains the outer product of k and beta (v - "
          "S^T k). The step's result is scale S^T q. The backward pass holds about 2 sqrt(steps) states, "
          "and recomputes the others.",
      .inputs =
          {Slot("q",
                "[batch, steps, groups, width]. Each group serves heads / groups consecutive heads of "
                "v.")
               .gradient(kAll),
           Slot("k", "As q. Models give each row a length of 1 first, which keeps S bounded.").gradient(kAll),
           Slot("v", "[batch, steps, heads, value width].").gradient(kAll),
           Slot("log_decay",
                "[batch, steps, heads], or [batch, steps, heads, width] with an entry for each row of S.")
               .gradient(kAll),
           Slot("beta", "[batch, steps, heads].").gradient(kAll), lengths(),
           Slot("state", "[batch, heads, width, value width]: S before the first step. Omitted: zeros.")
               .optional()
               .gradient(kAll)},
      .outputs = {output("Of v's shape and type."),
                  new_state(
                      "new_state",
                      "S after a sample's last step, of the type of state. Without one it is float32, or "
                      "float64 if v is.",
                      DeltaLayout::kState)},
      .attrs = {open_attr("scale", TOPS_ATTR_FLOAT, "Omitted: 1 / sqrt(width).")},
      .bounds = {32, 32},
      .accuracy = concat(kAtCarriedTerms, " Past a width of 128 the bound grows in proportion."),
      .infer = entry<infer_gated_delta>};
}

}  // namespace

void add_sequence(Catalogue& catalogue) {
  for (const auto make : {lstm, gru, causal_conv, gated_delta}) catalogue.add("sequence", make());
}

}  // namespace tops::ops
