// Activity analysis for one backward pass: which commands its result depends on, and which of their values
// are active, meaning that they depend on a leaf. It takes time in proportion to those commands, not to the
// graph.
#pragma once

#include "graph/autodiff/history.h"

namespace tops::graph {

class Dependence {
 public:
  static constexpr int kNever = History::kNever;

  // The history must be up to date.
  Dependence(const Recording& recording, const History& history, Id result, std::span<const Id> leaves);

  // The positions of the nodes that may lie between the leaves and the result, in their order.
  const std::vector<int>& positions() const { return positions_; }

  // A value that a checkpoint has repeated counts as the original.
  bool is_active(Id value) const { return active_.contains(r_.original(value)); }

  // The command through whose write a value that is read at position `at` depends on the leaves, or kNever.
  // An update, such as an optimiser's step, does not count for a leaf, which is a new value after it. A
  // detached leaf stands for what it held when it was detached.
  int active_write(Id value, int at) const;

  // The last command at or after position `first`, and before `end`, that changes the value; or kNever.
  int last_write(Id value, int first, int end = INT32_MAX) const;

  // Fails if `result` is computed from a leaf's memory by another handle, whose part of the gradient would be
  // lost.
  void refuse_other_handles(Id result) const;

 private:
  struct Memory {
    std::vector<History::Write> active_writes;
    std::vector<Id> leaves;         // that are the caller's, and not detached
    bool holds_fixed_leaf = false;  // one that is detached or a result, and so is no new value after a write
  };

  void find_positions(Id result, int first, bool updates_matter);
  void propagate(int at);
  const Memory* memory_of(Id value) const;

  const Recording& r_;
  const History& history_;
  std::vector<int> positions_;
  std::unordered_set<Id> active_;
  std::unordered_map<Id, Memory> memories_;  // by alias
};

}  // namespace tops::graph
