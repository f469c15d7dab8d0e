// Recomputation: a backward pass repeats the commands of a checkpoint just before it needs their results, so
// that the first results need not be kept. It does the same for a result that is lost: one from before
// tops_graph_advance that was no output, such as an overwritten version, which the caller cannot even name.
#pragma once

#include <set>

#include "graph/autodiff/history.h"

namespace tops::graph {

// The positions of the nodes between a begin and its end.
struct Checkpoint {
  int first;
  int end;
};

// For one backward pass.
class Recomputation {
 public:
  // The checkpoints are in order, and do not overlap.
  Recomputation(Recording& recording, const History& history, std::span<const Checkpoint> checkpoints)
      : r_(recording), history_(history), checkpoints_(checkpoints) {}

  // What the gradients of the node at a position should read for one of its operands. That is a new value if
  // both come from one checkpoint, whose commands are appended when it is first asked for, or if it is lost.
  Id operand_for(int at, Id value);

 private:
  Id from_checkpoint(int at, Id value);
  const History::Write* later_write(int at) const;
  bool can_repeat(int at) const;
  void repeat(const Checkpoint& checkpoint);
  void repeat_node(int at);
  Id repeated(Id value) const;
  void note_repeated(Id value, Id again);
  void mark_repeat(Id value, Id again);

  bool is_lost(Id value) const;
  std::set<int> makers_of(Id lost) const;
  void require_restorable(int at) const;
  void restore_node(int at);
  Id restored(Id value);

  Recording& r_;
  const History& history_;
  std::span<const Checkpoint> checkpoints_;
  const Checkpoint* repeated_checkpoint_ = nullptr;  // the pass is done with one before it starts the next
  std::unordered_map<Id, Id> repeated_;              // by that checkpoint's values
  std::unordered_map<Id, Id> restored_;              // by lost values
};

}  // namespace tops::graph
