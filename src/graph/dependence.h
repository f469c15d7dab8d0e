// For a backward pass: which values depend on its leaves, and what has become of the memory that commands
// write.
#pragma once

#include <unordered_map>

#include "graph/recording.h"

namespace tops::graph {

// A place is an index among the recording's nodes.
class Dependence {
 public:
  static constexpr int kNever = -1;

  Dependence(const Recording& recording, std::span<const Id> leaves);

  bool is_active(Id value) const { return value != kNoId && value < std::ssize(active_) && active_[value]; }

  // The command through whose write a value that is read at a place depends on the leaves, or kNever. A write
  // of what follows from a gradient is a step of training, after which a leaf starts anew. A detached leaf
  // stands for what it held when it was detached.
  int active_write(Id value, int at) const;

  // The last command at or after place `first`, and before `end`, that changes the value; or kNever.
  int last_write(Id value, int first, int end = INT32_MAX) const;

  // Fails if `result` is computed from a leaf's memory by another handle, whose part of the gradient would be
  // lost.
  void refuse_other_handles(Id result) const;

 private:
  struct Write {
    int at;
    Id value;
    bool is_step;
  };
  struct Memory {
    std::vector<Write> writes;
    std::vector<Write> active_writes;
    std::vector<Id> leaves;  // that are the caller's, and not detached
    bool holds_detached_leaf = false;
  };

  void follow(const Node& node, int at);
  bool follows_gradient(Id value, int at) const;
  Id alias_of(Id value) const { return aliases_[r_.buffer_of(value)]; }
  const Memory* memory_of(Id value) const;
  bool may_share(Id a, Id b) const;

  const Recording& r_;
  Aliases aliases_;
  std::vector<bool> active_;
  std::vector<bool> follows_gradient_;
  std::unordered_map<Id, Memory> memories_;  // by alias
};

}  // namespace tops::graph
