// This folder holds the shape arithmetic and checks that the ops of neural networks share with their kernels.
// This file has the sizes of an attention, and which keys a query sees.
//
//   normalise.h                  the operands of a softmax or a norm, seen as rows
//   rotary.h                     which elements rope pairs, and their frequencies
//   training.h, step_numbers.h   what the losses and optimisers share; the valid values of `lr` and `step`
//
// Inference and the kernels read the sizes from the call in the same way:
//
//   const AttentionLayout layout(call);
//   const int64_t visible_keys = layout.seen(query, length);
#pragma once

#include <optional>

#include "base/call.h"

namespace tops {

struct AttentionLayout {
  enum Slot { kQ, kK, kV, kMask, kLengths, kCounter };

  // Fails if q, k and v do not fit each other.
  explicit AttentionLayout(Call call);

  // How many heads of q share one of k.
  int64_t group() const { return key_heads == 0 ? 1 : heads / key_heads; }
  Dims scores_shape() const { return {batches, heads, queries, keys}; }

  // As the caller sees it: without the heads, if the operands have three axes.
  Dims as_given(Dims shape) const {
    if (!has_heads) shape.erase(1);
    return shape;
  }
  // q, k, v, the result, or a gradient, with four axes and the whole batch.
  View with_heads(const tops_operand& x) const;
  // The mask, broadcast to the scores.
  View mask_of(const tops_operand& mask) const;
  // Whether q, k and v all have four axes and the whole batch, and no weight is dropped.
  bool is_plain(Call call) const;

  // What a weight that dropout keeps is multiplied by.
  double dropout_gain() const { return dropout < 1 ? 1 / (1 - dropout) : 0; }

  // A query sees this many of the first keys, in a sample that has `length` of them.
  int64_t seen(int64_t query, int64_t length) const {
    return causal ? std::clamp<int64_t>(query + offset.value_or(length - queries) + 1, 0, length) : length;
  }

  bool has_heads;
  int64_t batches;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
  bool causal;
  std::optional<int64_t> offset;
  double scale;
  double softcap;  // 0 for none
  double dropout;
  uint64_t seed = 0;
};

}  // namespace tops
