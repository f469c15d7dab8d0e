#include "ops/nn/geometry/sequence.h"

#include <cmath>

#include "layout/broadcast.h"

namespace tops {
namespace {

Dims shape_with_rank(Call call, int slot, const char* name, int rank, const char* axes) {
  const Dims shape = shape_of(*call.input(slot));
  if (shape.rank() != rank) fail(TOPS_ERROR_SHAPE, name, " has shape ", shape, ", but must be ", axes);
  return shape;
}

// An absent slot passes.
void require_shape(Call call, int slot, const char* name, const Dims& shape, const char* axes) {
  const tops_operand* x = call.input(slot);
  if (x == nullptr || shape_of(*x) == shape) return;
  fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(*x), ", but must be ", axes, ", which is ", shape);
}

}  // namespace

void check_lengths(const tops_operand& lengths, int64_t batch) {
  if (!is_integer(lengths.dtype))
    fail(TOPS_ERROR_TYPE, "lengths must be integers, but are ", dtype_name(lengths.dtype));
  if (!broadcasts_to(shape_of(lengths), {batch})) {
    fail(TOPS_ERROR_SHAPE, "lengths has shape ", shape_of(lengths), ", which does not broadcast to ",
         Dims{batch}, ", the shape of [batch]");
  }
}

const tops_operand* sample_lengths(Call call, int slot, int64_t batch) {
  const tops_operand* given = call.input(slot);
  if (given == nullptr) return nullptr;
  if (!is_scalar(*given) && given->dtype == TOPS_INT64 && contiguous_count(*given) == batch) return given;
  const tops_operand* lengths = call.temporary(TOPS_INT64, {batch});
  call.run("cast", {broadcast_view(*given, {batch}).operand()}, lengths, {flag_attr("saturate")});
  return lengths;
}

RecurrentLayout::RecurrentLayout(Call call)
    : is_lstm(call.find_attr("linear_before_reset") == nullptr),
      resets_first(!is_lstm && !call.flag("linear_before_reset")),
      gates(is_lstm ? 4 : 3) {
  const Dims x = shape_with_rank(call, kX, "x", 3, "[batch, steps, features]");
  const char* square = is_lstm ? "[4 * units, units]" : "[3 * units, units]";
  const Dims weight = shape_with_rank(call, kWeightHh, "weight_hh", 2, square);
  batch = x[0];
  steps = x[1];
  units = weight[1];
  if (weight[0] % gates != 0 || weight[0] / gates != units)
    fail(TOPS_ERROR_SHAPE, "weight_hh has shape ", weight, ", but must be ", square);
  require_shape(call, kWeightIh, "weight_ih", {weight[0], x[2]},
                is_lstm ? "[4 * units, features]" : "[3 * units, features]");
  require_shape(call, kBiasIh, "bias_ih", {weight[0]}, is_lstm ? "[4 * units]" : "[3 * units]");
  require_shape(call, kBiasHh, "bias_hh", {weight[0]}, is_lstm ? "[4 * units]" : "[3 * units]");
  require_shape(call, kHidden, "hidden", {batch, units}, "[batch, units]");
  if (!is_lstm) return;
  require_shape(call, kCell, "cell", {batch, units}, "[batch, units]");
  require_shape(call, kPeephole, "peephole", {3 * units}, "[3 * units]");
}

CausalConvLayout::CausalConvLayout(Call call) {
  const Dims x = shape_with_rank(call, kX, "x", 3, "[batch, steps, channels]");
  batch = x[0];
  steps = x[1];
  channels = x[2];
  taps = shape_with_rank(call, kWeight, "weight", 2, "[channels, taps]")[1];
  require_shape(call, kWeight, "weight", {channels, taps}, "[channels, taps]");
  if (taps == 0)
    fail(TOPS_ERROR_SHAPE, "weight has shape ", Dims{channels, taps}, ", but needs at least one tap");
  require_shape(call, kBias, "bias", {channels}, "[channels]");
  require_shape(call, kState, "state", {batch, history(), channels}, "[batch, taps - 1, channels]");
}

DeltaLayout::DeltaLayout(Call call) : decays_by_row(call.input(kLogDecay)->rank == 4) {
  constexpr const char* kOfKeys = "[batch, steps, groups, width]";
  constexpr const char* kOfValues = "[batch, steps, heads, value width]";
  const Dims q = shape_with_rank(call, kQ, "q", 4, kOfKeys);
  const Dims v = shape_with_rank(call, kV, "v", 4, kOfValues);
  batch = q[0];
  steps = q[1];
  key_heads = q[2];
  width = q[3];
  heads = v[2];
  value_width = v[3];
  require_shape(call, kK, "k", q, kOfKeys);
  require_shape(call, kV, "v", {batch, steps, heads, value_width}, kOfValues);
  if (group() * key_heads != heads)
    fail(TOPS_ERROR_SHAPE, "v has ", heads, " heads, which is no multiple of the ", key_heads, " of q and k");
  if (decays_by_row) {
    require_shape(call, kLogDecay, "log_decay", {batch, steps, heads, width}, "[batch, steps, heads, width]");
  } else {
    require_shape(call, kLogDecay, "log_decay", {batch, steps, heads}, "[batch, steps, heads]");
  }
  require_shape(call, kBeta, "beta", {batch, steps, heads}, "[batch, steps, heads]");
  require_shape(call, kState, "state", state_shape(), "[batch, heads, width, value width]");
  const tops_attr* given = call.find_attr("scale");
  scale = given != nullptr ? given->real : 1 / std::sqrt(static_cast<double>(std::max<int64_t>(width, 1)));
}

}  // namespace tops
