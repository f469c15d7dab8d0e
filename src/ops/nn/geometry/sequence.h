// The sizes of the ops that carry a state along a sequence: lstm, gru, causal_conv and gated_delta. Each
// constructor fails if the call's operands do not fit each other.
#pragma once

#include "base/call.h"

namespace tops {

// Fails unless they are integers that broadcast to [batch].
void check_lengths(const tops_operand& lengths, int64_t batch);

// The samples' lengths as contiguous int64, which are yet to be clipped. Null if the slot is absent.
const tops_operand* sample_lengths(Call call, int slot, int64_t batch);

struct RecurrentLayout {
  // gru has neither of the last two.
  enum Slot { kX, kWeightIh, kWeightHh, kBiasIh, kBiasHh, kLengths, kHidden, kCell, kPeephole };
  enum Output { kOut, kNewHidden, kNewCell };

  explicit RecurrentLayout(Call call);

  bool is_lstm;
  bool resets_first;  // whether it is a gru that resets the hidden state before its product
  int64_t gates;
  int64_t batch;
  int64_t steps;
  int64_t units;
};

struct CausalConvLayout {
  enum Slot { kX, kWeight, kBias, kLengths, kState };
  enum Output { kOut, kNewState };

  explicit CausalConvLayout(Call call);

  // How many steps the state holds.
  int64_t history() const { return taps - 1; }

  int64_t batch;
  int64_t steps;
  int64_t channels;
  int64_t taps;
};

struct DeltaLayout {
  enum Slot { kQ, kK, kV, kLogDecay, kBeta, kLengths, kState };
  enum Output { kOut, kNewState };

  explicit DeltaLayout(Call call);

  // How many heads of v share one of q and k.
  int64_t group() const { return key_heads == 0 ? 1 : heads / key_heads; }
  Dims state_shape() const { return {batch, heads, width, value_width}; }

  int64_t batch;
  int64_t steps;
  int64_t key_heads;
  int64_t width;
  int64_t heads;
  int64_t value_width;
  bool decays_by_row;  // whether each row of the state has a decay of its own
  double scale;
};

}  // namespace tops
